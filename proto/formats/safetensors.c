#include "proto/formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/format.h"
#include "proto/spec/request.h"
#include "proto/wire/json_build.h"

/* An entry at its longest: a name of escapes, and the rest. */
#define MAX_ENTRY_BYTES ((size_t)8 * MAX_NAME_BYTES)
#define UNCHARGED_BYTES (4 * MAX_ENTRY_BYTES) /* so that one tensor's header is never refused */
#define BUFFER_GROWTH 3 /* a buffer doubles, and holds its old bytes too while it copies them */

bool error_add_tensor(struct error *error, const char *name)
{
    return error_add_context(error, "tensor '%.200s'", name);
}

const struct dtype *safetensors_dtype(const char *name)
{
    for (const struct dtype *dtype = dtypes; name && dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype->safetensors && strcmp(name, dtype->safetensors) == 0)
            return dtype;
    return NULL;
}

bool safetensors_count_pairs(int rank, uint64_t *shape)
{
    if (rank == 0 || rank > MAX_RANK || shape[rank - 1] % 2 != 0)
        return false;
    shape[rank - 1] /= 2;
    return true;
}

struct stored_tensor safetensors_stored(const struct plan *plan)
{
    struct stored_tensor tensor = describe_plan(plan, NULL);
    tensor.column_major = false;
    return tensor;
}

static bool check(const struct stored_tensor *tensor, struct error *error)
{
    const struct dtype *dtype = tensor->dtype;
    if (!dtype->safetensors)
        return fail_key(error, "dtype", "safetensors has no %s; use raw or npy", dtype->name);
    if (dtype->is_pair && tensor->rank == 0)
        return fail_key(error, "slice",
                        "safetensors has no scalar of %s; keep the last axis, as in 3:4",
                        dtype->name);
    return true;
}

bool safetensors_can_hold(const struct plan *plan, struct error *error)
{
    return check(&(struct stored_tensor){.dtype = plan->dtype, .rank = plan->rank}, error);
}

/* Charges for a header of `length` bytes, and for its next entry. */
static bool charge_header(size_t length, size_t *charged, struct error *error)
{
    const size_t needed = BUFFER_GROWTH * (length + MAX_ENTRY_BYTES);
    if (needed <= *charged || needed <= UNCHARGED_BYTES)
        return true;
    if (!job_charge(needed - *charged, error))
        return false;
    *charged = needed;
    return true;
}

/* Advances *offset past the tensor's data. */
static bool write_entry(FILE *out, struct stored_tensor *tensor, uint64_t *offset,
                        struct error *error)
{
    const uint64_t begin = *offset;
    *offset += bytes_from_axis(tensor, 0);
    if (strcmp(tensor->name, "__metadata__") == 0)
        return fail_key(error, "name", "safetensors keeps __metadata__ for itself");
    if (tensor->dtype->is_pair)
        tensor->shape[tensor->rank - 1] *= 2;
    if (!write_json_string(out, ",", tensor->name))
        return fail_memory(error);
    fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
            tensor->dtype->safetensors, shape_text(tensor->shape, tensor->rank, ",").text, begin,
            *offset);
    return true;
}

static bool write_text(const struct file_contents *contents, struct buffer *header, size_t *charged,
                       struct error *error)
{
    /* Older transformers refuse a file without a format in its metadata. */
    const char *metadata = contents->metadata ? contents->metadata : "{\"format\":\"pt\"}";
    if (!charge_header(strlen(metadata), charged, error))
        return false;
    fputs("        {\"__metadata__\":", header->file); /* the spaces make way for the length */
    fputs(metadata, header->file);
    uint64_t offset = 0;
    for (size_t k = 0; k < contents->count; k++) {
        struct stored_tensor tensor = contents->describe(contents->context, k);
        if (!job_poll(error) || !write_entry(header->file, &tensor, &offset, error))
            return false;
        const size_t length = buffer_length(header);
        if (ferror(header->file))
            return fail_memory(error);
        if (length >= MAX_STORED_HEADER_BYTES - 64)
            return fail_key(error, "tensors", "the header would pass safetensors' limit of 100 MB");
        if (k + 1 < contents->count && !charge_header(length, charged, error))
            return false;
    }
    fputc('}', header->file);
    /* Spaces pad the header to a multiple of 64 bytes. */
    fprintf(header->file, "%*s", (int)(-buffer_length(header) % 64), "");
    return true;
}

static bool write_header(const struct file_contents *contents, struct buffer *header,
                         struct error *error)
{
    size_t charged = 0;
    const bool ok = buffer_open(header, error) &&
                    buffer_finish_if(header, write_text(contents, header, &charged, error), error);
    job_refund(charged);
    if (ok) {
        const uint64_t length = header->length - sizeof length;
        memcpy(header->data, &length, sizeof length);
    }
    return ok;
}

const struct file_format safetensors_format = {
    .info = &formats[FORMAT_SAFETENSORS],
    .extension = "safetensors",
    .aliases = "",
    .takes_metadata = true,
    .sorts_by_width = true,
    .check = check,
    .write_header = write_header,
};
