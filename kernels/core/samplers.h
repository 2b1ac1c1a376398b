/* The constants of `philox`'s larger samplers, which a program holds. docs/definitions.md defines
 * the bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ALIAS_SLOTS 256 /* in a table of Walker's alias method */

/* Indices: permutation, categorical and zipf. */

#define MAX_SWAPPED_SPAN 16         /* a longer span goes through the Feistel network */
#define TAIL_SLOT (ALIAS_SLOTS - 1) /* of a long Zipf: its own rank and all later ones */
#define MAX_DISTINCT_CHOICES 1024
#define MAX_REPEATS 32     /* of a distinct row's draws, one after another */
#define DEPTH_UNIT 0x1p-21 /* so that 32 bits hold the logarithm of any ratio of two doubles */

/* How an integer is written. */
enum integer_form {
    INTEGER_AS_INT8,
    INTEGER_AS_INT16,
    INTEGER_AS_INT32,
    INTEGER_AS_INT64,
    INTEGER_AS_FLOAT16,
    INTEGER_AS_BFLOAT16,
    INTEGER_AS_FLOAT32,
    INTEGER_AS_FLOAT64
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
    /* With `has_depths` a threshold has only 24 bits, and the slot's low 32 hold its *depth*,
     * ln(greatest weight / the slot's weight). */
    uint64_t slots[ALIAS_SLOTS];
    bool has_depths, has_tail;
    unsigned choices; /* for distinct rows */
    double exponent;
    struct zipf_tail tail;
};

struct indices {
    enum integer_form form;
    uint64_t row_length, row_inverse; /* row_inverse is UINT64_MAX / row_length */
    union {
        struct shuffle shuffle;
        struct weighted weighted;
    };
};

/* Rejection: Poisson, binomial, gamma, beta and Student's t. */

enum rejection_method {
    METHOD_COUNT_TABLE, /* Poisson or binomial, of a small variance */
    METHOD_COUNT_HAT,   /* Poisson or binomial, of a large variance */
    METHOD_GAMMA,
    METHOD_BETA,
    METHOD_STUDENT_T
};

/* Hörmann's BTRS, for p <= 1/2. The Poisson case is the limit as p goes to 0. */
struct count_hat {
    double a, b, alpha, v_r; /* as in the paper */
    double mode;
    double excess;                      /* mean - mode */
    double reach;                       /* counts further than this from the mode are rejected */
    double failures;                    /* trials - mode, or 0 for Poisson */
    double mode_product, mode_exponent; /* count_rarity at the mode */
};

/* Marsaglia and Tsang's method, for a shape of alpha, or of alpha + 1 if alpha is below 1. */
struct gamma_hat {
    double c, d; /* as in the paper */
};

struct rejection {
    enum rejection_method method;
    union {
        /* count = origin + direction k, where k is the table's slot or the hat's count. */
        struct {
            double origin, direction;
            union {
                uint64_t slots[ALIAS_SLOTS];
                struct count_hat hat;
            };
        } count;
        struct {
            struct gamma_hat hat;
            double boost;            /* -1 / (2 alpha), or 0 for alpha from 1 up */
            double scale, log_scale; /* d / rate; only alpha below 1 uses the logarithm */
        } gamma;
        struct {
            struct gamma_hat hats[2];
            double boost;      /* as above, of the least shape */
            double weights[2]; /* least / shape, or 0 for a shape from 1 up */
        } beta;
        struct {
            double inverse_df, scale, mean;
        } student;
    };
};

/* Bits that compress and repeat by a given ratio. */

#define STORAGE_PAGE_GROUPS 256

/* A *block* is what repeats, and a *page* is what compresses: random groups, then zeros. A block
 * that is shorter than STORAGE_PAGE_GROUPS is its own page. */
struct storage {
    uint64_t block_bytes;
    uint64_t block_groups;  /* rounded up */
    int block_shift;        /* log2 of block_groups, or -1 if that is no power of two */
    uint64_t new_blocks;    /* in every 2^32 blocks */
    uint32_t random_groups; /* of a page */
};

/* The patterns `list` and `linspace`. */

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
