/* The table of generators. */
#pragma once

#include "kernels/core/sequence.h"

struct generator {
    const char *name;
    bool has_seed, has_stream;
    bool has_layers;        /* it takes overlays and `quant` */
    bool seeds_from_bytes;  /* it has no stream, but its seed can be the first 8 `seed_bytes` */
    bool depends_on_device; /* its bytes vary with the device model and the sequence's version */
    const struct sequence *sequence;  /* NULL if the program can compute any element alone */
    int variant;                      /* tells apart generators that share their code */
    const struct dist_info *supports; /* DIST_COUNT rows */
    planner_fn *plan;
    /* Refuses the slices and orders that it cannot make. NULL if it makes all. */
    bool (*check_view)(const struct plan *plan, struct error *error);
};

/* Ends with NULL. The first is the default. */
extern const struct generator *const generators[];
