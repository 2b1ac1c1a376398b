/* The words of MT19937, from any position. A short seek makes the words in between. A long seek
 * jumps, at a cost that hardly depends on the distance. */
#pragma once

#include <stdalign.h>
#include <stddef.h>

#include "kernels/base/error.h"
#include "kernels/core/program.h"

#define TWISTER_WORDS 624    /* in a state of MT19937 */
#define TWISTER_DEGREE 19937 /* of its characteristic polynomial */
#define POLYNOMIAL_LIMBS (TWISTER_DEGREE / 64 + 1)
#define STEP_WORDS 32 /* every loop takes a multiple of this many words */

/* Replaces `count` groups of tempered words with values of the working type. */
typedef void torch_cpu_transform(const struct program *p, uint8_t *tile, size_t count);

/* The loops that stages.h supplies for each instruction set. */
struct torch_cpu_operations {
    /* Appends `count` words to the state that begins at `words`. */
    void (*twist)(uint32_t *words, size_t count);
    void (*temper)(const uint32_t *words, size_t count, uint8_t *out);
    /* The XOR of the states that begin at words + k, for each term t^k of the polynomial. */
    void (*combine)(const uint32_t *words, const uint64_t polynomial[POLYNOMIAL_LIMBS],
                    uint32_t state[TWISTER_WORDS]);
    torch_cpu_transform *uniform32, *uniform64, *normal32, *normal64;
};

#define TWISTER_MAX_READ ((size_t)2048)
#define TWISTER_SCRATCH (2 * TWISTER_MAX_READ)

struct twister {
    const struct torch_cpu_operations *operations;
    uint32_t seed;
    uint64_t next;       /* the number of the word that follows the state */
    size_t head;         /* where the state begins in `words` */
    struct jumps *jumps; /* NULL before the first jump */
    alignas(64) uint32_t words[TWISTER_WORDS + TWISTER_SCRATCH];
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

/* polynomial.c: t^exponent over GF(2), modulo the characteristic polynomial of MT19937. Bit k is
 * the term t^k. Takes a squaring for each bit of the exponent. */
void polynomial_power(uint64_t exponent, uint64_t power[POLYNOMIAL_LIMBS]);

static inline size_t whole_steps(size_t words)
{
    return (words + STEP_WORDS - 1) / STEP_WORDS * STEP_WORDS;
}
