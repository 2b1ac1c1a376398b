/* Memory that is freed all at once. The current job is charged before any of it is taken. */
#pragma once

#include <stddef.h>

#include "kernels/base/error.h"

/* Starts as all zeros, and may be moved. For one thread at a time. */
struct arena {
    struct arena_block *blocks;
    char *next, *end;  /* the unused part of the block that small allocations share */
    size_t held_bytes; /* all that has been charged */
};

/* Zeroed memory that is aligned for any type, or NULL. */
void *arena_alloc(struct arena *arena, size_t bytes, struct error *error);
/* An unaligned copy of `length` bytes, followed by a NUL; or NULL. */
char *arena_copy(struct arena *arena, const void *bytes, size_t length, struct error *error);
/* Takes over memory from malloc, and charges for it. On failure it frees the memory. */
bool arena_adopt(struct arena *arena, void *memory, size_t bytes, struct error *error);
/* Leaves the arena empty. It refunds nothing, because an arena may outlive the job that was
 * charged: that job can call job_refund(held_bytes) first. */
void arena_free(struct arena *arena);
