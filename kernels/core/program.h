/* A program is all that a kernel needs in order to turn indices into bytes.
 *
 * Values come in groups of 16 bytes, each a function of the program and the group's number alone.
 * A group goes through up to four stages:
 *
 *     source      the group's number -> 16 bytes, usually random words
 *     transform   16 bytes -> 16 of values; a source and its transform, if any, are a *draw*
 *     adjust      int_scale, for the few programs that need it
 *     store       clamp, and convert to the dtype
 *
 * Every stage is a loop over a tile of groups: a few hundred on a CPU, one in a CUDA thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/draws.h"
#include "kernels/core/overlay.h"
#include "kernels/core/samplers.h"

#define GROUP_BYTES 16

/* What a draw's values are. */
enum values {
    VALUES_FINAL, /* the dtype's own bytes */
    VALUES_U32,
    VALUES_U64,
    VALUES_U128,
    VALUES_F32,
    VALUES_F64
};

/* X(id, function, values that it takes, bytes that it makes of a group) */
#define STORES(X)                                                                                  \
    X(STORE_F32, store_float32, VALUES_F32, 16)                                                    \
    X(STORE_BF16, store_bfloat16, VALUES_F32, 8)                                                   \
    X(STORE_F16, store_float16, VALUES_F32, 8)                                                     \
    X(STORE_E4M3, store_e4m3, VALUES_F32, 4)                                                       \
    X(STORE_E5M2, store_e5m2, VALUES_F32, 4)                                                       \
    X(STORE_FNUZ, store_fnuz, VALUES_F32, 4)                                                       \
    X(STORE_E8M0, store_e8m0, VALUES_F32, 4)                                                       \
    X(STORE_ROUND8, store_rounded8, VALUES_F32, 4)                                                 \
    X(STORE_ROUND16, store_rounded16, VALUES_F32, 8)                                               \
    X(STORE_F64, store_float64, VALUES_F64, 16)                                                    \
    X(STORE_ROUND32, store_rounded32, VALUES_F64, 8)                                               \
    X(STORE_ROUND64, store_rounded64, VALUES_F64, 16)                                              \
    X(STORE_CUT8, store_cut8, VALUES_U32, 4)                                                       \
    X(STORE_CUT16, store_cut16, VALUES_U32, 8)                                                     \
    X(STORE_WIDEN, store_widened, VALUES_U32, 32)                                                  \
    X(STORE_CUT32, store_cut32, VALUES_U64, 8)                                                     \
    X(STORE_CUT64, store_cut64, VALUES_U128, 8)

#define FIRST(first, ...) (first)
#define ENUMERATE(id, ...) id,
/* clang-format off */
enum draw { DRAWS(ENUMERATE) DRAW_COUNT };
enum store { STORE_NONE, STORES(ENUMERATE) STORE_COUNT };
/* clang-format on */

/* A constant, ready for either working type. */
struct real {
    double f64;
    float f32;
};

struct program {
    enum draw draw;
    enum store store;
    bool adjust;
    bool is_within_clamps; /* no value needs clamping */
    unsigned element_bytes;
    unsigned group_bytes; /* after the store */
    unsigned group_shift; /* element i is in group i >> group_shift */

    uint32_t keys[20]; /* every round's */
    uint64_t stream;

    struct real scale, shift; /* value = z scale + shift */
    struct real lower, upper; /* the store's clamps */
    struct real gain, grid;   /* adjust: trunc(value gain grid) / grid; grid 0 is no rounding */
    struct real inverse_grid;

    uint64_t span, base; /* integers: base + (an offset below span) */
    uint64_t bits[2];    /* an element that is given, not computed */
    uint64_t widen_base; /* STORE_WIDEN makes widen_base + (value << widen_shift) */
    unsigned widen_shift;
    int mantissa_bits, min_exponent; /* the dtype's, for STORE_FNUZ */

    union {
        /* The probabilities inside, below and above the window, and Phi(its lower end) - 1/2. */
        struct {
            struct real mass, below, above, centre;
        } window;
        /* A value's index is ((row << column_bits | column) << complex_bits) | complex part. */
        struct {
            unsigned column_bits, complex_bits;
            double row_step;
            uint64_t integer_row_step, integer_column_step;
        } pattern;
        struct {
            struct real high;
            uint64_t inverse;     /* of the span, for remainders */
            unsigned unused_bits; /* of float32's mantissa, in the dtype */
            uint32_t threads;     /* in PyTorch's grid */
            uint64_t first_block; /* the Philox block at which each thread starts */
        } framework;
        struct repeated list;
        struct spacing linspace;
        struct indices indices;
        struct rejection rejection;
        struct storage storage;
        struct rates rates; /* in the programs that make an overlay's marks */
    };
};

/* The groups of a tile: `low` and `high` list their numbers' halves. Without a list they count up
 * from `first`, and only padding may lie past a multiple of 2^32. */
struct groups {
    uint64_t first;
    const uint32_t *low, *high;
    /* Where the last stage will write their bytes, or NULL if that is in the cache anyway. */
    const uint8_t *destination;
};
