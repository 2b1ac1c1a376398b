/* What the quantisation's CUDA kernels get, beside the rest of a `struct launch`.
 *
 * Each point of the box is a block, which a *team* of threads makes. Each thread takes a *strip* of
 * up to 32 values of one row, and holds them in registers while the team finds their scale. */
#pragma once

#include "kernels/cuda/box.h"
#include "kernels/quant/block_region.h"

#define RUN_VALUES 16 /* the fewest that are stored at once */
#define STRIP_VALUES (2 * RUN_VALUES)
#define MAX_TEAM_THREADS 512 /* a strip each, for a block of 128x128 */

/* Each kernel but QUANT_KERNEL_ANY is for one draw, with no overlay and no adjustment. Each of its
 * threads has one whole strip of a block, and a short strip is a single run. */
enum quant_kernel {
    QUANT_KERNEL_NORMAL,
    QUANT_KERNEL_NORMAL_SHORT,
    QUANT_KERNEL_UNIFORM,
    QUANT_KERNEL_UNIFORM_SHORT,
    QUANT_KERNEL_ANY,
    QUANT_KERNEL_COUNT
};

/* A region's blocks along the rows, or along the columns. */
struct block_axis {
    /* Block number `edge` meets the end of the matrix, and has `edge_size` values. Later ones are
     * the padding of swizzled scales, and have none. */
    uint32_t edge, edge_size;
    uint64_t output_stride;     /* from an output's place to the next one's */
    struct divisor output_step; /* the side's `step` */
};

struct quant_launch {
    struct quant_plan quant;
    struct block_region region;
    struct block_axis rows, columns;
    struct point next_row; /* from a value to the one below it */
    struct divisor team_threads, strips_across;
    uint32_t thread_strips; /* the most strips of a block that one thread takes */
    bool stores_runs;       /* every run's outputs are all wanted, and are dense and aligned */
};
