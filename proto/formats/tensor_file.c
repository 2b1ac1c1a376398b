#include "proto/formats/tensor_file.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "proto/formats/npy.h"
#include "proto/formats/protobuf_tensor.h"
#include "proto/formats/safetensors.h"
#include "proto/spec/canonical.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "memory is written out as it is");

static bool write_lone_safetensor(const char *name, const struct plan *plan, struct buffer *header,
                                  struct error *error)
{
    if (!safetensors_begin(header, NULL, error))
        return false;
    const bool ok = safetensors_entry(header, name, plan, 0, error);
    return safetensors_finish(header, ok, error);
}

static bool format_header(const struct request *request, const struct plan *plan,
                          struct buffer *header, struct error *error)
{
    *header = (struct buffer){0};
    switch (request->format) {
    case FORMAT_NPY:
        return npy_write(plan, header, error);
    case FORMAT_SAFETENSORS:
        return write_lone_safetensor(request_tensor_name(request), plan, header, error);
    case FORMAT_PROTOBUF:
        return protobuf_tensor_write(plan, header, error);
    default:
        return true;
    }
}

bool tensor_file_size(const struct request *request, const struct plan *plan, uint64_t *size,
                      struct error *error)
{
    struct buffer header;
    const bool ok = format_header(request, plan, &header, error);
    *size = header.length + plan->bytes;
    free(header.data);
    return ok;
}

/* A header, then the elements. */
struct binary {
    struct file output;
    struct buffer header;
    struct tensor *tensor;
    struct reader reader; /* opened at the first element */
};

static bool binary_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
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

static bool binary_can_start(struct file *output, struct error *error)
{
    const struct binary *binary = (struct binary *)output;
    const size_t header = binary->header.length;
    return output->position < header ||
           tensor_can_start(binary->tensor, output->position - header, error);
}

static void binary_destroy(struct file *output)
{
    struct binary *binary = (struct binary *)output;
    reader_close(&binary->reader);
    tensor_close(binary->tensor);
    free(binary->header.data);
    free(binary);
}

static const struct file_kind binary_kind = {
    .next = binary_next,
    .can_start = binary_can_start,
    .destroy = binary_destroy,
};

/* It takes the tensor, even if it fails. */
static struct file *binary_output(const struct request *request, struct tensor *tensor,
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

struct file *tensor_file(const struct request *request, const struct plan *plan,
                         struct engine *engine, struct error *error)
{
    struct tensor *tensor = tensor_open(engine, plan, FOR_STREAMING, error);
    if (!tensor)
        return NULL;
    if (!check_order(request, plan, error)) {
        tensor_close(tensor);
        return NULL;
    }
    struct file *output = request->format == FORMAT_JSON ? json_file(tensor, error)
                                                         : binary_output(request, tensor, error);
    if (!output)
        return NULL;
    output->url = canonical_url(request, plan, tensor->device->name, error);
    if (!output->url) {
        file_close(output);
        return NULL;
    }
    output->media_type = formats[request->format].media_type;
    output->seekable = formats[request->format].seekable;
    output->identity = tensor_identity(output->url, tensor);
    output->device = tensor->device;
    return output;
}
