/* A cuRAND generator at some position in a plan's values, with the last chunk that it made.
 *
 * The library is only ever asked for whole chunks from a chunk's start (and for what is left of the
 * tensor), since its offsets can be trusted only there. So any range of a tensor comes from the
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
/* Whether a new generator would need a long replay to reach the cursor's position. */
bool cursor_is_costly_to_lose(const struct cursor *cursor);
/* Frees the generator and the chunk, and rewinds the cursor. */
void cursor_reset(struct cursor *cursor);

/* pool.c: the operations of the sequence. A generator is slow to make and holds megabytes, so a
 * tensor keeps its cursor from fill to fill, but the process has only MAX_CURAND_GENERATORS.
 * Further tensors queue. They evict a holder that is idle, or that has held on long and can seek
 * cheaply. */
#define MAX_CURAND_GENERATORS 16
void *pool_open(const struct plan *plan, struct device *device, struct error *error);
bool pool_fill(void *opened, uint64_t offset, uint64_t length, const struct target *target,
               struct error *error);
void pool_close(void *opened);
