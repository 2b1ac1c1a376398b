/* The words of MT19937, from any place. A near place is reached by making the words in between, and
 * a far one by a jump, whose cost hardly depends on the distance. */
#pragma once

#include <stdalign.h>

#include "kernels/base/error.h"
#include "kernels/generators/torch_cpu/operations.h"

#define TWISTER_MAX_READ ((size_t)2048)
#define TWISTER_ROOM (2 * TWISTER_MAX_READ)

struct twister {
    const struct torch_cpu_operations *operations;
    uint32_t seed;
    uint64_t next;       /* the number of the word that follows the state */
    size_t head;         /* where the state begins in `words` */
    struct jumps *jumps; /* NULL before the first */
    alignas(64) uint32_t words[TWISTER_WORDS + TWISTER_ROOM];
};

void twister_open(struct twister *twister, const struct torch_cpu_operations *operations,
                  uint32_t seed);
void twister_close(struct twister *twister);
/* The memory that a twister may keep besides its struct, if it stays within the first `words`. */
size_t twister_jump_bytes(uint64_t words);

/* Writes at most TWISTER_MAX_READ tempered words, from number `first`, and the words after them up
 * to a multiple of STEP_WORDS. It takes a few milliseconds at most, and fails only for memory. */
bool twister_read(struct twister *twister, uint64_t first, size_t count, uint8_t *out,
                  struct error *error);

static inline size_t whole_steps(size_t words)
{
    return (words + STEP_WORDS - 1) / STEP_WORDS * STEP_WORDS;
}
