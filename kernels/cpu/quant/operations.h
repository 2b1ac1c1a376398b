/* The loops that lanes.c compiles for each instruction set. They work in whole vectors, so each
 * array needs SPARE_LANES more elements than its count, which may be written. */
#pragma once

#include <stddef.h>

#include "kernels/quant/block_region.h"

#define SPARE_LANES 32

/* Runs of values that follow each other, each from a block of its own. */
struct runs {
    float *values;
    size_t count, width;
};

/* A struct block_scale for each of some blocks. */
struct block_scales {
    float *bits, *operands, *units;
};

struct quant_operations {
    /* `in` may lie in `out`, from 2 (count + SPARE_LANES) bytes on. */
    void (*widen)(enum source_type source, const uint8_t *in, size_t count, float *out);
    /* Raises maxima[k] to the greatest magnitude in run k. */
    void (*raise_maxima)(struct runs runs, float *maxima);
    void (*find_scales)(const struct quant_plan *quant, const float *maxima, size_t count,
                        struct block_scales scales);
    /* Replaces each value by what encode_value makes of it, and changes nothing after the runs. */
    void (*encode)(const struct quant_plan *quant, struct runs runs, const float *operands,
                   const float *units);
    /* Keeps the low `bits` (4, 8, 16 or 32) of each word, and packs them at the array's start. */
    void (*narrow)(float *words, size_t count, unsigned bits);
};
