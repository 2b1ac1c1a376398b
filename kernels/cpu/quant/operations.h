/* The loops that lanes.c compiles for each instruction set. They work in whole vectors, so each
 * array needs SPARE_LANES more elements than its count, which may be written. */
#pragma once

#include <stddef.h>

#include "kernels/core/program.h"
#include "kernels/quant/block_region.h"

#define SPARE_LANES 64
#define SCREENED_GROUPS 768 /* the most at a time, and a multiple of every batch */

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
    /* Of `count` groups from the `first`th, lists those whose word 0 or 2 is below the limit, by
     * their distance from the first, and returns how many. Their numbers share a high word. */
    size_t (*screen)(const struct program *p, uint64_t first, size_t count, uint32_t limit,
                     uint32_t passed[SCREENED_GROUPS]);
    void (*find_scales)(const struct quant_plan *quant, const float *maxima, size_t count,
                        struct block_scales scales);
    /* Sets the operands and units from the bits. Only under SCALE_SOURCE. */
    void (*read_scales)(const struct quant_plan *quant, size_t count, struct block_scales scales);
    /* Replaces each value by what in_units makes of it, or by its dequantised value. Changes
     * nothing after the runs. */
    void (*rescale)(const struct quant_plan *quant, struct runs runs, const float *operands,
                    const float *units);
    /* Packs the nearest codes of values in units at the array's start, in `bits` (4 or 8) each. */
    void (*pack_codes)(enum code_type code, float *values, size_t count, unsigned bits);
    /* Keeps the low `bits` (8, 16 or 32) of each word, and packs them at the array's start. */
    void (*narrow)(float *words, size_t count, unsigned bits);
};
