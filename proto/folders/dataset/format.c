#include "proto/folders/dataset/format.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

void *dataset_allocate(struct dataset *dataset, size_t bytes, struct error *error)
{
    bytes += sizeof(struct dataset_block);
    if (!job_charge(bytes, error))
        return NULL;
    dataset->folder.held_bytes += bytes;
    struct dataset_block *block = calloc(1, bytes);
    if (!block) {
        fail_memory(error);
        return NULL;
    }
    block->previous = dataset->last_block;
    dataset->last_block = block;
    return block->bytes;
}

bool dataset_keep(struct dataset *dataset, struct buffer *buffer, struct span *kept,
                  struct error *error)
{
    uint8_t *copy = dataset_allocate(dataset, buffer->length, error);
    if (copy)
        memcpy(copy, buffer->data, buffer->length);
    *kept = (struct span){.data = copy, .length = buffer->length};
    free(buffer->data);
    return copy != NULL;
}

bool dataset_check_file_size(uint128 bytes, struct error *error)
{
    return bytes < MAX_DATASET_FILE_BYTES ||
           fail_key(error, "per_file", "a file must be under 2^62 bytes; put fewer samples in it");
}

bool dataset_check_size(uint128 bytes, struct error *error)
{
    return bytes <= INT64_MAX ||
           fail_key(error, "samples", "a dataset's files must be under 2^63 bytes together");
}

bool error_add_field(struct error *error, const struct field *field)
{
    return error_add_context(error, "field '%s'", field->name);
}

struct plan field_header_plan(const struct field *field, uint64_t samples)
{
    struct plan plan = field->plan;
    plan.shape[0] = samples;
    plan.bytes = samples * field->sample_bytes;
    return plan;
}
