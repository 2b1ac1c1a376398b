/* A patch is a regular piece of an encoding's work: equal blocks, evenly spaced along the rows and
 * along the columns of some sheets, with the same outputs wanted from each. Any range of any slice
 * is a few patches, so neither the CPU's loops nor the GPU's kernels know of slices or orders. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/quant.h"

#define SWIZZLE_ROWS 128
#define SWIZZLE_COLUMNS 4
#define SWIZZLE_TILE 512 /* their product */

/* A patch along one axis of a sheet. */
struct side {
    uint64_t first_block, block_step, blocks;
    uint32_t size; /* of each block, in values */
    /* Of the outputs that a block has along the axis, `outputs` are wanted, `step` apart. */
    uint32_t offset, step, outputs;
    /* In the slice, those of a block are neighbours, and those of the next `output_step` on. */
    uint64_t first_output, output_step;
    bool is_cut; /* the slice takes more from these blocks than this patch does */
};

/* Where a block of odd width splits a pair of codes, each half of the byte has its own patch. */
enum byte_half {
    HALF_BOTH,
    HALF_LOW,
    HALF_HIGH /* comes after HALF_LOW */
};

struct patch {
    uint64_t first_sheet, sheets; /* numbered in the order of the output */
    struct side rows, columns;
    enum byte_half half;
    /* See patch_place. */
    uint64_t origin, sheet_stride, row_stride, column_stride;
    bool is_swizzled;
};

/* Blocks side by side with no gaps, as a row-major array [bands, height, across, width]. */
struct packed_blocks {
    uint32_t bands, height, across, width;
};

/* The place of an output among the elements that are being written. `row` and `column` count in
 * the slice. */
HOST_DEVICE uint64_t patch_place(const struct patch *patch, uint64_t sheet, uint64_t row,
                                 uint64_t column)
{
    const uint64_t corner = patch->origin + sheet * patch->sheet_stride;
    if (!patch->is_swizzled)
        return corner + row * patch->row_stride + column * patch->column_stride;
    const uint64_t tile = row / SWIZZLE_ROWS * patch->row_stride + column / SWIZZLE_COLUMNS;
    return corner + SWIZZLE_TILE * tile + 16 * (row % 32) + 4 * (row % SWIZZLE_ROWS / 32) +
           column % SWIZZLE_COLUMNS;
}

/* How many neighbouring values go into each of a patch's outputs, if those are not scales. */
HOST_DEVICE uint32_t values_per_output(const struct encoding *encoding, const struct patch *patch)
{
    return encoding->packs_pairs && patch->half == HALF_BOTH ? 2 : 1;
}
