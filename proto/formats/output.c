#include "proto/formats/output.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

#define SPANS_PER_LOOK 1024 /* between two calls of job_poll: a span may be a single byte */

struct output output_of(const struct output_kind *kind, uint64_t size)
{
    return (struct output){.kind = kind, .size = size, .end = size};
}

void output_destroy(struct output *output)
{
    if (!output)
        return;
    free(output->url);
    output->kind->destroy(output);
}

bool output_select(struct output *output, uint64_t offset, uint64_t length, struct error *error)
{
    output->position = offset;
    output->end = offset + length;
    return !output->kind->can_start || output->kind->can_start(output, error);
}

bool output_next(struct output *output, uint8_t *scratch, size_t capacity, struct span *span,
                 struct error *error)
{
    const uint64_t left = output->end - output->position;
    *span = (struct span){scratch, 0};
    if (left > 0 && !output->kind->next(output, scratch, min_u64(left, capacity), span, error))
        return false;
    output->position += span->length;
    return true;
}

bool output_read(struct output *output, uint8_t *out, size_t length, struct error *error)
{
    size_t spans = 0;
    for (struct span span; length > 0; out += span.length, length -= span.length) {
        if (++spans % SPANS_PER_LOOK == 0 && !job_poll(error))
            return false;
        if (!output_next(output, out, length, &span, error))
            return false;
        if (span.data != out)
            memcpy(out, span.data, span.length);
    }
    return true;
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
    struct output output;
    const char *bytes;
    char *owned; /* the same, or NULL if they are borrowed */
};

static bool memory_next(struct output *output, uint8_t *scratch, size_t wanted, struct span *span,
                        struct error *error)
{
    (void)scratch;
    (void)error;
    span->data = (const uint8_t *)((struct memory *)output)->bytes + output->position;
    span->length = wanted;
    return true;
}

static void memory_destroy(struct output *output)
{
    free(((struct memory *)output)->owned);
    free(output);
}

struct output *borrowed_output(const char *media_type, struct text bytes, struct hash128 identity,
                               struct error *error)
{
    static const struct output_kind kind = {.next = memory_next, .destroy = memory_destroy};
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

struct output *memory_output(const char *media_type, char *bytes, size_t length,
                             struct error *error)
{
    if (!bytes) {
        fail_memory(error);
        return NULL;
    }
    struct output *output =
        borrowed_output(media_type, (struct text){bytes, length}, xxh3_128(bytes, length), error);
    if (output)
        ((struct memory *)output)->owned = bytes;
    else
        free(bytes);
    return output;
}
