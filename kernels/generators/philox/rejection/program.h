/* Poisson, binomial, gamma, beta and Student's t: their draws, and their part of a program.
 * docs/definitions.md defines the bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/generators/philox/alias.h"

/* Rows of SOURCE_DRAWS, in kernels/stages/draws.h. All five laws are computed
 * in float64, and share two draws so that they need few CUDA kernels. */
#define LAW_SOURCES(X)                                                                             \
    X(DRAW_LAW32, law32, VALUES_F32, ALWAYS_STORED)                                                \
    X(DRAW_LAW64, law64, VALUES_F64, ALWAYS_STORED)

enum law_method {
    LAW_COUNT_TABLE, /* Poisson or binomial, of a small variance */
    LAW_COUNT_HAT,   /* and of a large one */
    LAW_GAMMA,
    LAW_BETA,
    LAW_STUDENT_T
};

/* Hörmann's BTRS, for p <= 1/2. Poisson's law is its limit as p goes to 0. */
struct count_hat {
    double a, b, alpha, v_r; /* as in the paper */
    double mode;
    double excess;                      /* mean - mode */
    double reach;                       /* counts further than this from the mode are rejected */
    double failures;                    /* trials - mode, or 0 for Poisson's law */
    double mode_product, mode_exponent; /* count_rarity at the mode */
};

/* Marsaglia and Tsang's method, for a shape of alpha, or of alpha + 1 if alpha is below 1. */
struct gamma_hat {
    double c, d; /* as in the paper */
};

struct law {
    enum law_method method;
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
