/* An output is a file of known size that is computed as it is read. Every route and command that
 * hands out bytes reads one. It is for one thread at a time. */
#pragma once

#include "kernels/engine/reader.h"
#include "proto/spec/text.h"
#include "proto/spec/xxh3.h"

struct output;

struct output_kind {
    /* Gives 1 to `wanted` bytes from `position`. */
    bool (*next)(struct output *output, uint8_t *scratch, size_t wanted, struct span *span,
                 struct error *error);
    /* Whether reading can begin at `position`. NULL if it can anywhere. */
    bool (*can_start)(struct output *output, struct error *error);
    void (*destroy)(struct output *output);
};

/* The first member of each kind's own struct. */
struct output {
    const struct output_kind *kind;
    uint64_t size;
    uint64_t position, end; /* the part still to be read: at first, all */

    const char *media_type;
    bool seekable;
    bool is_in_memory;       /* it costs nothing to make */
    struct hash128 identity; /* of all that the bytes depend on: the ETag */
    /* If it holds one tensor: */
    const struct device *device;
    char *url; /* that tensor's canonical one, which the output owns */
};

/* An output that is all still to be read. Its maker sets what describes it. */
struct output output_of(const struct output_kind *kind, uint64_t size);
/* An output of bytes that are ready. It takes them, even if it fails; NULL stands for a failed
 * allocation. */
struct output *memory_output(const char *media_type, char *bytes, size_t length,
                             struct error *error);
/* An output of bytes that are ready and that outlive it. Opening it costs the same at any size. */
struct output *borrowed_output(const char *media_type, struct text bytes, struct hash128 identity,
                               struct error *error);
void output_destroy(struct output *output); /* accepts NULL */

/* Before the first read, and only where it is seekable. */
bool output_select(struct output *output, uint64_t offset, uint64_t length, struct error *error);
/* As reader_next. */
bool output_next(struct output *output, uint8_t *scratch, size_t capacity, struct span *span,
                 struct error *error);
/* Exactly `length` bytes, which must be there. */
bool output_read(struct output *output, uint8_t *out, size_t length, struct error *error);

/* For outputs that begin with a header: its next bytes, if the position is still inside it. */
bool header_span(const struct buffer *header, uint64_t position, size_t wanted, struct span *span);
/* The last of `count` ascending offsets that is at most `position`. The first must be. */
size_t offset_at_or_before(const uint64_t *offsets, size_t count, uint64_t position);
