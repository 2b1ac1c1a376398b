/* The table of generators. */
#pragma once

#include "kernels/core/sequence.h"

/* The dtypes and parameters that a generator takes for one distribution. If it has no such
 * distribution, `dtypes` is empty. */
struct support {
    dtype_set dtypes;
    param_set params;
};

struct generator {
    const char *name;
    bool has_seed, has_stream;
    bool has_layers;        /* it takes overlays and `quant` */
    bool seeds_from_bytes;  /* without a stream, it still takes the first 8 of `seed_bytes` */
    bool depends_on_device; /* its bytes hold only for one device model, and its sequence's version
                             */
    const struct sequence *sequence; /* NULL if any element can be computed alone, by the program */
    int variant;                     /* which one it is, among those that share their code */
    struct support supports[DIST_COUNT];
    /* Checks and resolves the parameters, and writes the program. The shape is known, and the spec
     * is within `supports`. */
    bool (*plan)(struct plan *plan, struct error *error);
    /* Refuses the slices and orders that it cannot make. NULL if it makes all. */
    bool (*check_view)(const struct plan *plan, struct error *error);
};

/* Ends with NULL. The first is the default. */
extern const struct generator *const generators[];
