/* Inside the CPU's encoder: what a thread works with while it makes a range of the output. */
#pragma once

#include <stdalign.h>

#include "kernels/cpu/isa.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/quant/patches.h"
#include "kernels/quant/source.h"

#define HELD_VALUES 4096
#define HELD_BLOCKS 256

struct encoder {
    const struct stages *stages;
    const struct plan *plan;
    uint8_t *out;
    uint32_t process; /* its id, if the plan has a cache */
    struct source_views views;
    alignas(64) float values[HELD_VALUES + SPARE_LANES];
    float maxima[HELD_BLOCKS + SPARE_LANES];
    float scale_bits[HELD_BLOCKS + SPARE_LANES];
    float operands[HELD_BLOCKS + SPARE_LANES];
    float units[HELD_BLOCKS + SPARE_LANES];
};

/* Fills `values` with `count` of the values in `views`, from the `first`th, as float32. */
void load_values(struct encoder *encoder, uint32_t first, uint32_t count);

/* The runs that begin `values`, which holds `count` values of packed blocks from the `first`th.
 * They come from consecutive blocks, starting with *block. */
struct runs next_runs(struct packed_blocks blocks, float *values, uint32_t first, uint32_t count,
                      uint32_t *block);

/* Fills `maxima` for a patch of at most HELD_BLOCKS. If it has at most HELD_VALUES, they are left
 * in `values`. */
void measure_patch(struct encoder *encoder, const struct patch *patch);
/* The same through the plan's cache, leaving no values. */
void recall_patch(struct encoder *encoder, const struct patch *patch);
