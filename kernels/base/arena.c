#include "kernels/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

/* Shared blocks grow with the arena, from the first size to the second. */
#define MIN_SHARED_BYTES ((size_t)1 << 10)
#define MAX_SHARED_BYTES ((size_t)64 << 10)
#ifdef __SANITIZE_ADDRESS__
#define SHARES_BLOCKS false /* so that an overflow is seen */
#else
#define SHARES_BLOCKS true
#endif

struct arena_block {
    struct arena_block *previous;
    void *adopted;
    max_align_t bytes[];
};

/* The block is charged for `bytes` of its own and for `adopted_bytes`. */
static struct arena_block *add_block(struct arena *arena, size_t bytes, size_t adopted_bytes,
                                     struct error *error)
{
    const size_t charge = sizeof(struct arena_block) + bytes + adopted_bytes;
    if (!job_charge(charge, error))
        return NULL;
    struct arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        job_refund(charge);
        fail_memory(error);
        return NULL;
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->held_bytes += charge;
    return block;
}

static void *allocate(struct arena *arena, size_t bytes, size_t alignment, struct error *error)
{
    const size_t padding = -(uintptr_t)arena->next & (alignment - 1);
    if (arena->next && padding + bytes <= (size_t)(arena->end - arena->next)) {
        char *memory = arena->next + padding;
        arena->next = memory + bytes;
        return memory;
    }
    size_t shared_bytes = MIN_SHARED_BYTES;
    while (shared_bytes < MAX_SHARED_BYTES && shared_bytes < arena->held_bytes / 8)
        shared_bytes *= 2;
    const bool is_shared = SHARES_BLOCKS && bytes <= shared_bytes / 8;
    struct arena_block *block = add_block(arena, is_shared ? shared_bytes : bytes, 0, error);
    if (!block)
        return NULL;
    if (is_shared) {
        arena->next = (char *)block->bytes + bytes;
        arena->end = (char *)block->bytes + shared_bytes;
    }
    return block->bytes;
}

void *arena_alloc(struct arena *arena, size_t bytes, struct error *error)
{
    return allocate(arena, bytes, alignof(max_align_t), error);
}

char *arena_copy(struct arena *arena, const void *bytes, size_t length, struct error *error)
{
    char *copy = allocate(arena, length + 1, 1, error);
    if (copy && length > 0)
        memcpy(copy, bytes, length);
    return copy;
}

bool arena_adopt(struct arena *arena, void *memory, size_t bytes, struct error *error)
{
    struct arena_block *block = add_block(arena, 0, bytes, error);
    if (block)
        block->adopted = memory;
    else
        free(memory);
    return block != NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block->adopted);
        free(block);
    }
    *arena = (struct arena){0};
}
