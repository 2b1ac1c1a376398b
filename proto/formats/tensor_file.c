#include "proto/formats/tensor_file.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "proto/formats/format.h"
#include "proto/spec/canonical.h"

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

bool file_open_tensor(struct file *file, const struct request *request, const struct plan *plan,
                      struct engine *engine, struct error *error)
{
    const struct file_format *format = file_format_of(request->format);
    file->tensor = tensor_open(engine, plan, FOR_STREAMING, error);
    if (!file->tensor)
        return false;
    if (plan->spec.column_major && !format->takes_column_major)
        return fail_key(error, "order", "format %s is always row-major; F needs raw or npy",
                        format->info->name);
    file->device = file->tensor->device;
    file->url = canonical_url(request, plan, file->device->name, error);
    if (!file->url)
        return false;
    file->media_type = format->info->media_type;
    file->seekable = format->info->seekable;
    file->identity = tensor_identity(file->url, file->tensor);
    return true;
}

static struct stored_tensor describe_only(const void *tensor, size_t number)
{
    (void)number;
    return *(const struct stored_tensor *)tensor;
}

/* Leaves header->data for the caller to free. */
static bool write_header(const struct request *request, const struct plan *plan,
                         struct buffer *header, struct error *error)
{
    const struct file_format *format = file_format_of(request->format);
    const struct stored_tensor tensor = describe_plan(plan, request_tensor_name(request));
    const struct file_contents contents = {
        .count = 1, .describe = describe_only, .context = &tensor};
    *header = (struct buffer){0};
    if (format->check && !format->check(&tensor, error))
        return false;
    return !format->write_header || format->write_header(&contents, header, error);
}

bool tensor_file_size(const struct request *request, const struct plan *plan, uint64_t *size,
                      struct error *error)
{
    struct buffer header;
    const bool ok = write_header(request, plan, &header, error);
    *size = header.length + plan->bytes;
    free(header.data);
    return ok;
}

/* A lone tensor's file is not charged to the job, so a plain request succeeds even when other jobs
 * hold all the working memory. */
struct lone_file {
    struct file file;
    struct buffer header;
    uint64_t offsets[2];
    struct array_layout arrays;
    char name[];
};

static struct segment lone_segment_at(const struct file *file, const struct segment_query *query)
{
    return array_segment_at(&((const struct lone_file *)file)->arrays.layout, query);
}

static struct stored_tensor lone_describe(const struct file *file, size_t number)
{
    (void)number;
    return describe_plan(&file->tensor->plan, ((const struct lone_file *)file)->name);
}

static void lone_close(struct file *file)
{
    free(((struct lone_file *)file)->header.data);
}

struct file *tensor_file(const struct request *request, const struct plan *plan,
                         struct engine *engine, struct error *error)
{
    static const struct file_kind kind = {
        .segment_at = lone_segment_at,
        .describe = lone_describe,
        .close = lone_close,
    };
    if (request->format == FORMAT_JSON)
        return json_file(request, plan, engine, error);
    const char *name = request_tensor_name(request);
    struct lone_file *lone = file_create(&kind, sizeof *lone + strlen(name) + 1, error);
    if (!lone)
        return NULL;
    if (!file_open_tensor(&lone->file, request, plan, engine, error) ||
        !write_header(request, plan, &lone->header, error)) {
        file_close(&lone->file);
        return NULL;
    }
    memcpy(lone->name, name, strlen(name) + 1);
    lone->offsets[1] = plan->bytes;
    lone->arrays = (struct array_layout){
        .header = {.data = (const uint8_t *)lone->header.data, .length = lone->header.length},
        .count = 1,
        .offsets = lone->offsets,
    };
    lone->file.size = lone->header.length + plan->bytes;
    return &lone->file;
}
