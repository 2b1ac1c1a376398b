#include "kernels/cuda/lattice.h"

#include <stdlib.h>
#include <string.h>

#define WARP_THREADS UINT64_C(32)

static const struct point nowhere = {0};

static bool are_equal(struct point a, struct point b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

uint64_t lattice_count(const struct lattice *lattice)
{
    uint64_t count = 1;
    for (int axis = 0; axis < lattice->rank; axis++)
        count *= lattice->axes[axis].extent;
    return count;
}

void lattice_add_slice(struct lattice *lattice, const struct slice *slice, struct point unit,
                       uint64_t place)
{
    struct lattice_axis axis = {
        .extent = slice_length(slice),
        .stride = point_after(nowhere, unit, (uint64_t)slice->step),
    };
    axis.stride.place = place;
    lattice->start = point_after(lattice->start, unit, (uint64_t)slice->start);
    if (axis.extent == 1)
        return;
    if (lattice->rank > 0) {
        struct lattice_axis *last = &lattice->axes[lattice->rank - 1];
        if (are_equal(axis.stride, point_after(nowhere, last->stride, last->extent))) {
            last->extent *= axis.extent;
            return;
        }
    }
    lattice->axes[lattice->rank++] = axis;
}

struct lattice lattice_part(const struct lattice *lattice, uint64_t first, uint64_t most)
{
    struct lattice part = {.start = lattice->start};
    most = min_u64(most, MAX_BOX_POINTS);
    for (int k = 0; k < lattice->rank; k++) {
        struct lattice_axis axis = lattice->axes[k];
        const uint64_t whole = axis.extent, digit = first % whole;
        first /= whole;
        part.start = point_after(part.start, axis.stride, digit);
        axis.extent = part.rank < BOX_AXES - 2 ? min_u64(most, whole - digit) : 1;
        most = axis.extent == whole ? most / whole : 1;
        if (axis.extent > 1)
            part.axes[part.rank++] = axis;
    }
    return part;
}

struct lattice_axis lattice_take_axis(struct lattice *lattice, struct point stride)
{
    for (int k = 0; k < lattice->rank; k++) {
        const struct lattice_axis axis = lattice->axes[k];
        stride.place = axis.stride.place;
        if (!are_equal(axis.stride, stride))
            continue;
        for (lattice->rank--; k < lattice->rank; k++)
            lattice->axes[k] = lattice->axes[k + 1];
        return axis;
    }
    return (struct lattice_axis){.extent = 1};
}

static uint64_t distance_of(const struct lattice_axis *axis)
{
    return min_u64(axis->stride.place, -axis->stride.place);
}

uint64_t lattice_reach(const struct lattice *lattice)
{
    uint64_t reach = 0;
    for (int k = 0; k < lattice->rank; k++)
        reach += (lattice->axes[k].extent - 1) * distance_of(&lattice->axes[k]);
    return reach;
}

static int by_distance(const void *a, const void *b)
{
    return (distance_of(a) > distance_of(b)) - (distance_of(a) < distance_of(b));
}

void lattice_add_in_order(struct lattice *lattice, struct lattice_axis axis)
{
    if (axis.extent > 1)
        lattice->axes[lattice->rank++] = axis;
    qsort(lattice->axes, (size_t)lattice->rank, sizeof axis, by_distance);
}

struct point lattice_stride_bits(const struct lattice *lattice)
{
    struct point bits = {0};
    for (int axis = 0; axis < lattice->rank; axis++) {
        bits.index |= lattice->axes[axis].stride.index;
        bits.place |= lattice->axes[axis].stride.place;
    }
    return bits;
}

struct divisor divisor_of(uint32_t value)
{
    uint32_t shift = 31;
    while ((uint64_t)1 << (shift - 31) < value)
        shift++;
    return (struct divisor){
        .value = value,
        .multiplier = (uint32_t)divide_up((uint64_t)1 << shift, value),
        .shift = shift,
    };
}

/* The slowest axis that is long enough, which leaves neighbouring threads side by side. Failing
 * that, the longest. */
static int axis_to_walk(const struct lattice *lattice, uint64_t length)
{
    int chosen = 0;
    for (int axis = 1; axis < lattice->rank; axis++)
        if (lattice->axes[axis].extent >= min_u64(length, lattice->axes[chosen].extent))
            chosen = axis;
    return chosen;
}

static struct walk walk_along(const struct lattice_axis *axis, uint64_t length)
{
    uint64_t span = divide_up(axis->extent, length);
    if (length > 1 && span > WARP_THREADS * WARP_THREADS) /* each step keeps a warp's alignment */
        span = divide_up(span, WARP_THREADS) * WARP_THREADS;
    return (struct walk){
        .extent = (uint32_t)axis->extent,
        .span = (uint32_t)span,
        .length = (uint32_t)divide_up(axis->extent, span),
        .step = point_after(nowhere, axis->stride, span),
    };
}

struct box box_of(const struct lattice *lattice, uint64_t walks)
{
    const uint64_t length = divide_up(lattice_count(lattice), walks);
    const int walked = axis_to_walk(lattice, length);
    const struct lattice_axis single = {.extent = 1};
    struct box box = {
        .walks = 1,
        .rank = lattice->rank,
        .start = lattice->start,
        .walk = walk_along(lattice->rank > 0 ? &lattice->axes[walked] : &single, length),
    };
    for (int k = 0; k < lattice->rank; k++) {
        const uint32_t extent = k == walked ? box.walk.span : (uint32_t)lattice->axes[k].extent;
        box.axes[k] = (struct box_axis){
            .extent = divisor_of(extent),
            .is_walked = k == walked,
            .stride = lattice->axes[k].stride,
        };
        box.walks *= extent;
    }
    return box;
}
