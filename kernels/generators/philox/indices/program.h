/* Permutations, weighted choices, lists and linspace: their draws, and their part of a program.
 * docs/definitions.md defines them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/generators/philox/alias.h"

/* Rows of SOURCE_DRAWS, in kernels/stages/draws.h. The first four write every
 * dtype themselves, which takes far fewer kernels than a draw for each kind of value. */
#define CHOICE_SOURCES(X)                                                                          \
    X(DRAW_PERMUTATION, permutation, VALUES_FINAL, NEVER_STORED)                                   \
    X(DRAW_WEIGHTED, weighted_choices, VALUES_FINAL, NEVER_STORED)                                 \
    X(DRAW_DISTINCT, distinct_choices, VALUES_FINAL, NEVER_STORED)                                 \
    X(DRAW_LIST, repeated_list, VALUES_FINAL, NEVER_STORED)                                        \
    X(DRAW_LINSPACE32, linspace32, VALUES_F32, MAY_BE_STORED)                                      \
    X(DRAW_LINSPACE64, linspace64, VALUES_F64, NEVER_STORED)

#define MAX_SWAPPED_SPAN 16         /* a longer one goes through the Feistel network */
#define TAIL_SLOT (ALIAS_SLOTS - 1) /* in a long Zipf law, it stands for itself and all above */
#define MAX_DISTINCT_CHOICES 1024
#define MAX_REPEATS 32     /* of a distinct row's draws, one after another */
#define DEPTH_UNIT 0x1p-21 /* so that 32 bits hold the logarithm of any ratio of two doubles */

/* How a whole number is written. */
enum whole_form {
    WHOLE_AS_INT8,
    WHOLE_AS_INT16,
    WHOLE_AS_INT32,
    WHOLE_AS_INT64,
    WHOLE_AS_FLOAT16,
    WHOLE_AS_BFLOAT16,
    WHOLE_AS_FLOAT32,
    WHOLE_AS_FLOAT64
};

/* The span, laid out in `full_lines` lines of 2^width_bits numbers and one line of `rest`. A span
 * that is short enough to swap has that last line alone, and no passes. */
struct shuffle {
    unsigned width_bits, passes;
    uint32_t full_lines, rest;
};

/* A number u in (0, 1) gives x = start (1 + u growth)^power, and the rank x - bend / x. */
struct zipf_tail {
    double start, growth, power, bend, last_rank;
};

struct weighted {
    /* With `has_depths` a threshold has only 24 bits, and the slot's low 32 are
     * ln(greatest weight / the slot's own). */
    uint64_t slots[ALIAS_SLOTS];
    bool has_depths, has_tail;
    unsigned choices; /* for distinct rows */
    double exponent;
    struct zipf_tail tail;
};

/* The list's elements, repeated to `count` and then for 16 bytes more. Of a complex128, only the
 * real part is here. */
struct repeated {
    uint8_t bytes[256 * 8 + 16];
    unsigned count, size;
};

/* Element i is base + ((last - i) from + i to) / divisor, between `least` and `most`. */
struct spacing {
    uint64_t last;
    double start, stop, least, most, base, from, to, divisor;
};

struct choice {
    enum whole_form form;
    uint64_t row_length, row_inverse; /* the second is UINT64_MAX / the first */
    union {
        struct shuffle shuffle;
        struct weighted weighted;
        struct repeated repeated;
        struct spacing spacing;
    };
};
