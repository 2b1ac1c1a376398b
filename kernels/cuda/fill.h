/* A fill, as the code that launches programs, overlays and quantisation sees it. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "kernels/cuda/lattice.h"

/* Some consecutive positions of a plan's output, and where they go. */
struct fill {
    struct gpu *gpu;
    cudaStream_t stream;
    struct error *error;
    const struct plan *plan;
    uint64_t first, count;
    uint32_t skip, trim; /* as in struct launch */
    uint8_t *out;
    uint64_t origin; /* the place of position 0, modulo 2^64 */
    const struct layout *layout;
};

/* Completes a launch with a box of these points, and queues it. Each walk gets `team_threads`. */
bool fill_start(const struct fill *fill, cuda_kernel kernel, struct launch *launch,
                const struct lattice *points, uint32_t team_threads);

/* The places of the whole output. units[axis] is the stride of the rest of a point. */
struct lattice fill_lattice(const struct fill *fill, const struct point *units);

/* Calls `launch` for parts of a lattice of the whole output, which hold the fill's positions. */
typedef bool part_launcher(const struct fill *fill, struct lattice part, const void *context);
bool fill_each_part(const struct fill *fill, const struct lattice *whole, part_launcher *launch,
                    const void *context);

/* Completes a launch that has its program or overlay, and queues it. It covers the chunks of a row
 * that starts at each point of `rows`. */
bool fill_start_chunks(const struct fill *fill, cuda_kernel kernel, struct launch *launch,
                       struct lattice rows, struct lattice_axis row, uint32_t grain);

/* program.c: queues the kernels that write what the plan's program makes. */
bool launch_program(const struct fill *fill);

/* overlay/launch.c: queues the kernels that change the values which launch_program has queued. */
bool launch_overlay(const struct fill *fill);
/* The strides of the coordinates that the plan's overlay reads, along an axis of the values. They
 * count numbers, of which a pair has two. */
struct point overlay_stride(const struct plan *plan, int axis);

/* quant/launch.c: queues the kernels that write a quantised output, one for each block region. A
 * whole part is one region, unless blocks of odd width split its pairs. */
bool launch_quantised(const struct fill *fill);
