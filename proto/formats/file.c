#include "proto/formats/file.h"

#include <stdlib.h>
#include <string.h>

#include "proto/formats/segment.h"

void *file_create(const struct file_kind *kind, size_t bytes, struct error *error)
{
    struct file *file = calloc(1, bytes);
    if (file)
        *file = (struct file){.kind = kind, .seekable = true};
    else
        fail_memory(error);
    return file;
}

void file_close(struct file *file)
{
    if (!file)
        return;
    file_reader_close(file);
    if (file->kind->close)
        file->kind->close(file);
    tensor_close(file->tensor);
    free(file->url);
    free(file);
}

bool file_locate(const struct file *file, uint64_t offset, struct file_location *location)
{
    uint8_t scratch[SEGMENT_SCRATCH_BYTES];
    const struct segment_query query = {
        .offset = offset, .end = file->size, .scratch = scratch, .samples = file->samples};
    struct segment segment = file->kind->segment_at ? file->kind->segment_at(file, &query)
                                                    : zeros_segment(file->size - offset);
    segment_rebase(file, &segment);
    *location = (struct file_location){.length = coded_length(&segment)};
    if (segment.kind != SEGMENT_TENSOR)
        return false;
    const struct stored_tensor tensor = file->kind->describe(file, segment.tensor);
    const uint64_t element = segment.offset / tensor.dtype->size;
    location->name = tensor.name;
    location->dtype = tensor.dtype;
    location->rank = tensor.rank;
    memcpy(location->shape, tensor.shape, sizeof location->shape);
    location->element = file->kind->unslice ? file->kind->unslice(file, element) : element;
    if (segment.coding == CODING_PACKED)
        location->packed = (unsigned)min_u64(segment.length, 8);
    return true;
}

uint64_t bytes_from_axis(const struct stored_tensor *tensor, int axis)
{
    uint64_t bytes = tensor->dtype->size;
    while (axis < tensor->rank)
        bytes *= tensor->shape[axis++];
    return bytes;
}

struct stored_tensor describe_plan(const struct plan *plan, const char *name)
{
    struct stored_tensor tensor = {
        .name = name,
        .dtype = plan->dtype,
        .rank = plan->rank,
        .column_major = plan->spec.column_major,
    };
    memcpy(tensor.shape, plan->shape, sizeof tensor.shape);
    return tensor;
}

size_t offset_at_or_before(const uint64_t *offsets, size_t count, uint64_t position)
{
    size_t low = 0, high = count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (offsets[middle] <= position)
            low = middle;
        else
            high = middle;
    }
    return low;
}

/* Files in memory */

struct memory {
    struct file file;
    const char *bytes;
    char *owned; /* the same, or NULL if they are borrowed */
};

static struct segment memory_segment_at(const struct file *file, const struct segment_query *query)
{
    return bytes_segment(((const struct memory *)file)->bytes, file->size, query->offset);
}

static void memory_close(struct file *file)
{
    free(((struct memory *)file)->owned);
}

struct file *borrowed_file(const char *media_type, struct text bytes, struct hash128 identity,
                           struct error *error)
{
    static const struct file_kind kind = {.segment_at = memory_segment_at, .close = memory_close};
    struct memory *memory = file_create(&kind, sizeof *memory, error);
    if (!memory)
        return NULL;
    memory->bytes = bytes.data;
    memory->file.size = bytes.length;
    memory->file.media_type = media_type;
    memory->file.is_in_memory = true;
    memory->file.identity = identity;
    return &memory->file;
}

struct file *memory_file(const char *media_type, char *bytes, size_t length, struct error *error)
{
    if (!bytes) {
        fail_memory(error);
        return NULL;
    }
    struct file *file =
        borrowed_file(media_type, (struct text){bytes, length}, xxh3_128(bytes, length), error);
    if (file)
        ((struct memory *)file)->owned = bytes;
    else
        free(bytes);
    return file;
}
