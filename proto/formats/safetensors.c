#include "proto/formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "proto/wire/json_build.h"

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

bool safetensors_begin(struct buffer *header, const char *metadata, struct error *error)
{
    if (!buffer_open(header, error))
        return false;
    /* Room for the length. Older transformers refuse a file without a format in its metadata. */
    fputs("        {\"__metadata__\":", header->file);
    fputs(metadata ? metadata : "{\"format\":\"pt\"}", header->file);
    return true;
}

bool safetensors_can_hold(const struct plan *plan, struct error *error)
{
    const struct dtype *dtype = plan->dtype;
    if (!dtype->safetensors)
        return fail_key(error, "dtype", "safetensors has no %s; use raw or npy", dtype->name);
    if (dtype->is_pair && plan->rank == 0)
        return fail_key(error, "slice",
                        "safetensors has no scalar of %s; keep the last axis, as in 3:4",
                        dtype->name);
    return true;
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
    struct stored_tensor tensor = {.dtype = plan->dtype, .rank = plan->rank};
    memcpy(tensor.shape, plan->shape, sizeof tensor.shape);
    return tensor;
}

bool safetensors_declare(struct buffer *header, const char *name,
                         const struct stored_tensor *tensor, uint64_t offset, uint64_t bytes,
                         struct error *error)
{
    const struct dtype *dtype = tensor->dtype;
    if (strcmp(name, "__metadata__") == 0)
        return fail_key(error, "name", "safetensors keeps __metadata__ for itself");
    uint64_t shape[MAX_RANK];
    memcpy(shape, tensor->shape, sizeof shape);
    if (dtype->is_pair)
        shape[tensor->rank - 1] *= 2;
    if (!write_json_string(header->file, ",", name))
        return fail_memory(error);
    fprintf(header->file,
            ":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
            dtype->safetensors, shape_text(shape, tensor->rank, ",").text, offset, offset + bytes);
    return true;
}

bool safetensors_entry(struct buffer *header, const char *name, const struct plan *plan,
                       uint64_t offset, struct error *error)
{
    const struct stored_tensor tensor = safetensors_stored(plan);
    return safetensors_can_hold(plan, error) &&
           safetensors_declare(header, name, &tensor, offset, plan->bytes, error);
}

bool safetensors_finish(struct buffer *header, bool ok, struct error *error)
{
    fputc('}', header->file);
    /* Spaces pad the header to a multiple of 64 bytes. */
    fprintf(header->file, "%*s", (int)(-buffer_length(header) % 64), "");
    if (!buffer_finish_if(header, ok, error))
        return false;
    const uint64_t length = header->length - sizeof length;
    memcpy(header->data, &length, sizeof length);
    return true;
}
