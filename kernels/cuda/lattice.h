/* A lattice is the host's form of a box, with no limit on its size. A fill's elements are one
 * lattice, which is cut into boxes for the kernels. */
#pragma once

#include "kernels/core/layout.h"
#include "kernels/cuda/box.h"

struct lattice_axis {
    uint64_t extent;
    struct point stride;
};

struct lattice {
    int rank; /* 0 for a single point */
    struct point start;
    struct lattice_axis axes[VIEW_AXES]; /* fastest first; no extent is 1 */
};

uint64_t lattice_count(const struct lattice *lattice);

/* Adds what a slice takes from an axis, as the slowest so far. `unit` is the stride of the whole
 * axis, and `place` that of the slice. */
void lattice_add_slice(struct lattice *lattice, const struct slice *slice, struct point unit,
                       uint64_t place);

/* The largest part that begins at point number `first`, is itself a lattice, and has at most `most`
 * of the points that follow. It fits a box, with two axes to spare. */
struct lattice lattice_part(const struct lattice *lattice, uint64_t first, uint64_t most);

/* Removes the axis that has this stride, whatever its place, and returns it. If there is none, the
 * result has an extent of 1. */
struct lattice_axis lattice_take_axis(struct lattice *lattice, struct point stride);
/* Adds an axis, and orders them all so that neighbouring threads write neighbouring places. */
void lattice_add_in_order(struct lattice *lattice, struct lattice_axis axis);
/* The distance from the lowest place to the highest. */
uint64_t lattice_reach(const struct lattice *lattice);
/* The bits that are set in any axis's stride, for questions of alignment. */
struct point lattice_stride_bits(const struct lattice *lattice);

struct divisor divisor_of(uint32_t value);
/* Divides the points among about this many walks, or among more if the axes are short. */
struct box box_of(const struct lattice *lattice, uint64_t walks);
