#include "proto/formats/tensor_output.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "proto/formats/dispatch.h"
#include "proto/formats/json_output.h"
#include "proto/spec/canonical.h"

/* A header, then the elements. */
struct binary {
    struct output output;
    struct buffer header;
    struct tensor *tensor;
    struct reader reader; /* opened at the first element */
};

static bool binary_next(struct output *output, uint8_t *scratch, size_t wanted, struct span *span,
                        struct error *error)
{
    struct binary *binary = (struct binary *)output;
    if (header_span(&binary->header, output->position, wanted, span))
        return true;
    if (!binary->reader.tensor)
        reader_open(&binary->reader, binary->tensor, output->position - binary->header.length,
                    output->end - output->position);
    return reader_next(&binary->reader, scratch, wanted, span, error);
}

static bool binary_can_start(struct output *output, struct error *error)
{
    const struct binary *binary = (struct binary *)output;
    const size_t header = binary->header.length;
    return output->position < header ||
           tensor_can_start(binary->tensor, output->position - header, error);
}

static void binary_destroy(struct output *output)
{
    struct binary *binary = (struct binary *)output;
    reader_close(&binary->reader);
    tensor_close(binary->tensor);
    free(binary->header.data);
    free(binary);
}

static const struct output_kind binary_kind = {
    .next = binary_next,
    .can_start = binary_can_start,
    .destroy = binary_destroy,
};

/* It takes the tensor, even if it fails. */
static struct output *binary_output(const struct request *request, struct tensor *tensor,
                                    struct error *error)
{
    struct binary *binary = calloc(1, sizeof *binary);
    if (!binary) {
        tensor_close(tensor);
        fail_memory(error);
        return NULL;
    }
    binary->tensor = tensor;
    if (!format_header(request, &tensor->plan, &binary->header, error)) {
        binary_destroy(&binary->output);
        return NULL;
    }
    binary->output = output_of(&binary_kind, binary->header.length + tensor->plan.bytes);
    return &binary->output;
}

struct hash128 tensor_identity(const char *url, const struct tensor *tensor)
{
    const struct generator *generator = tensor->plan.spec.generator;
    const char *model = tensor->device->model;
    uint64_t salt = 0;
    if (generator->depends_on_device) {
        const uint64_t version = generator->sequence ? generator->sequence->version() : 0;
        salt = xxh3_64_seeded(model, strlen(model), version);
    }
    return xxh3_128_seeded(url, strlen(url), salt);
}

static bool check_order(const struct request *request, const struct plan *plan, struct error *error)
{
    if (!plan->spec.column_major || request->format == FORMAT_RAW || request->format == FORMAT_NPY)
        return true;
    return fail_key(error, "order", "format %s is always row-major; F needs raw or npy",
                    formats[request->format].name);
}

struct output *tensor_output(const struct request *request, const struct plan *plan,
                             struct engine *engine, struct error *error)
{
    struct tensor *tensor = tensor_open(engine, plan, FOR_STREAMING, error);
    if (!tensor)
        return NULL;
    if (!check_order(request, plan, error)) {
        tensor_close(tensor);
        return NULL;
    }
    struct output *output = request->format == FORMAT_JSON ? json_output(tensor, error)
                                                           : binary_output(request, tensor, error);
    if (!output)
        return NULL;
    output->url = canonical_url(request, plan, tensor->device->name, error);
    if (!output->url) {
        output_destroy(output);
        return NULL;
    }
    output->media_type = formats[request->format].media_type;
    output->seekable = formats[request->format].seekable;
    output->identity = tensor_identity(output->url, tensor);
    output->device = tensor->device;
    return output;
}
