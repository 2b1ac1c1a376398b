/* A block region is a regular part of a quantisation's work: equal blocks, evenly spaced along the
 * rows and the columns of some matrices, with the same outputs wanted from each. Any range of any
 * slice is a few regions, so neither the CPU's loops nor the GPU's kernels know of slices or
 * orders.
 */
#pragma once

#include "kernels/core/quant.h"

#define SWIZZLE_ROWS 128
#define SWIZZLE_COLUMNS 4
#define SWIZZLE_TILE 512 /* their product */

/* A region along one axis of a matrix. */
struct side {
    uint64_t first_block, block_step, blocks;
    uint32_t size; /* of each block, in values */
    /* Of the outputs that a block has along the axis, `outputs` are wanted, `step` apart. */
    uint32_t offset, step, outputs;
    /* In the slice, a block's outputs are neighbours. The next block's begin `output_step` on. */
    uint64_t first_output, output_step;
    bool is_cut; /* the slice takes more from these blocks than this region does */
};

/* Where a block of odd width splits a pair of codes, each half of the byte has its own region. */
enum byte_half {
    HALF_BOTH,
    HALF_LOW,
    HALF_HIGH /* comes after HALF_LOW */
};

struct block_region {
    uint64_t first_matrix, matrices; /* numbered in the order of the output */
    struct side rows, columns;
    enum byte_half half;
    /* See region_place. */
    uint64_t origin, matrix_stride, row_stride, column_stride;
    bool is_swizzled;
};

/* Blocks side by side with no gaps, as a row-major array [bands, height, across, width]. */
struct packed_blocks {
    uint32_t bands, height, across, width;
};

/* The place of an output among the elements that are being written. `row` and `column` count in
 * the slice. */
HOST_DEVICE uint64_t region_place(const struct block_region *region, uint64_t matrix, uint64_t row,
                                  uint64_t column)
{
    const uint64_t corner = region->origin + matrix * region->matrix_stride;
    if (!region->is_swizzled)
        return corner + row * region->row_stride + column * region->column_stride;
    const uint64_t tile = row / SWIZZLE_ROWS * region->row_stride + column / SWIZZLE_COLUMNS;
    return corner + SWIZZLE_TILE * tile + 16 * (row % 32) + 4 * (row % SWIZZLE_ROWS / 32) +
           column % SWIZZLE_COLUMNS;
}

/* How many neighbouring values go into each output. Not for scales. */
HOST_DEVICE uint32_t values_per_output(const struct quant_plan *quant,
                                       const struct block_region *region)
{
    return quant->packs_pairs && region->half == HALF_BOTH ? 2 : 1;
}
