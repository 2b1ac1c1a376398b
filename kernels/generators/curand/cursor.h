/* A cuRAND generator at some position in a plan's values, with the last chunk that it made.
 *
 * The library is only ever asked for whole chunks from a chunk's start (and for what is left of the
 * tensor), since that is where its offsets can be trusted. So any part of a tensor comes from the
 * same calls as the whole. */
#pragma once

#include "kernels/core/device.h"

/* Starts with `device` and `plan` set and the rest zero. Positions count real values, so a complex
 * element is two. */
struct cursor {
    struct device *device;
    const struct plan *plan;
    void *generator;
    uint64_t next; /* the value that the generator gives next */
    uint8_t *chunk;
    uint64_t chunk_start, chunk_end;
};

/* Writes bytes of the plan's output. After a failure the cursor must be reset. */
bool cursor_read(struct cursor *cursor, uint64_t offset, uint64_t length,
                 const struct target *target, struct error *error);
/* Whether getting back to its place would take a long replay. */
bool cursor_is_costly_to_lose(const struct cursor *cursor);
/* Frees what it holds, and leaves it as it started. */
void cursor_reset(struct cursor *cursor);
