/* The loops of `torch-cpu` that stages.h supplies for each instruction set. */
#pragma once

#include <stddef.h>

#include "kernels/core/program.h"

#define TWISTER_WORDS 624    /* in a state of MT19937 */
#define TWISTER_DEGREE 19937 /* of its characteristic polynomial */
#define POLYNOMIAL_LIMBS (TWISTER_DEGREE / 64 + 1)
#define STEP_WORDS 32 /* every loop takes a multiple of this many words */

/* Replaces `count` groups of tempered words with values of the working type. */
typedef void torch_cpu_transform(const struct program *p, uint8_t *tile, size_t count);

struct torch_cpu_operations {
    /* Appends `count` words to the state that begins at `words`. */
    void (*twist)(uint32_t *words, size_t count);
    void (*temper)(const uint32_t *words, size_t count, uint8_t *out);
    /* The XOR of the states that begin at words + k, for each term t^k of the polynomial. */
    void (*combine)(const uint32_t *words, const uint64_t polynomial[POLYNOMIAL_LIMBS],
                    uint32_t state[TWISTER_WORDS]);
    torch_cpu_transform *uniform32, *uniform64, *normal32, *normal64;
};
