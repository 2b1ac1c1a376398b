#include "proto/formats/file.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

#define SPANS_PER_LOOK 1024 /* between two calls of job_poll: a span may be a single byte */

struct file output_of(const struct file_kind *kind, uint64_t size)
{
    return (struct file){.kind = kind, .size = size, .end = size};
}

void file_close(struct file *output)
{
    if (!output)
        return;
    free(output->url);
    output->kind->destroy(output);
}

bool file_prepare(struct file *file, uint64_t offset, uint64_t length, struct error *error)
{
    file->position = offset;
    file->end = offset + length;
    return !file->kind->can_start || file->kind->can_start(file, error);
}

bool file_span_at(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                  struct span *span, struct error *error)
{
    if (offset != file->position && !file_prepare(file, offset, file->size - offset, error))
        return false;
    *span = (struct span){scratch, 0};
    if (!file->kind->next(file, scratch, min_u64(file->end - offset, capacity), span, error))
        return false;
    file->position += span->length;
    return true;
}

bool file_read_at(struct file *file, uint64_t offset, size_t length, void *out, struct error *error)
{
    struct span span;
    for (size_t done = 0, spans = 0; done < length; done += span.length) {
        uint8_t *place = (uint8_t *)out + done;
        if (++spans % SPANS_PER_LOOK == 0 && !job_poll(error))
            return false;
        if (!file_span_at(file, offset + done, place, length - done, &span, error))
            return false;
        if (span.data != place)
            memcpy(place, span.data, span.length);
    }
    return true;
}

bool file_locate(const struct file *file, uint64_t offset, struct file_location *location)
{
    *location = (struct file_location){.length = file->size - offset};
    return false;
}

bool header_span(const struct buffer *header, uint64_t position, size_t wanted, struct span *span)
{
    if (position >= header->length)
        return false;
    span->data = (const uint8_t *)header->data + position;
    span->length = min_u64(wanted, header->length - position);
    return true;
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

struct memory {
    struct file output;
    const char *bytes;
    char *owned; /* the same, or NULL if they are borrowed */
};

static bool memory_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                        struct error *error)
{
    (void)scratch;
    (void)error;
    span->data = (const uint8_t *)((struct memory *)output)->bytes + output->position;
    span->length = wanted;
    return true;
}

static void memory_destroy(struct file *output)
{
    free(((struct memory *)output)->owned);
    free(output);
}

struct file *borrowed_file(const char *media_type, struct text bytes, struct hash128 identity,
                           struct error *error)
{
    static const struct file_kind kind = {.next = memory_next, .destroy = memory_destroy};
    struct memory *memory = malloc(sizeof *memory);
    if (!memory) {
        fail_memory(error);
        return NULL;
    }
    *memory = (struct memory){.output = output_of(&kind, bytes.length), .bytes = bytes.data};
    memory->output.media_type = media_type;
    memory->output.seekable = true;
    memory->output.is_in_memory = true;
    memory->output.identity = identity;
    return &memory->output;
}

struct file *memory_file(const char *media_type, char *bytes, size_t length, struct error *error)
{
    if (!bytes) {
        fail_memory(error);
        return NULL;
    }
    struct file *output =
        borrowed_file(media_type, (struct text){bytes, length}, xxh3_128(bytes, length), error);
    if (output)
        ((struct memory *)output)->owned = bytes;
    else
        free(bytes);
    return output;
}
