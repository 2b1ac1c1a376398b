/* A box tells each thread of a launch what to make and where to put it. A thread's number, in the
 * mixed radix of the axes, gives its first point: the start, plus each digit times its axis's
 * stride. From there it *walks* along one axis in equal steps, which cost only additions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/host_device.h"

#define BOX_AXES 12
#define MAX_BOX_POINTS ((uint64_t)1 << 30)

/* All that is linear in an element's coordinates. Sums wrap, so a stride may be negative. A launch
 * leaves at 0 whatever its kernel does not read, so that more axes merge. */
struct point {
    uint64_t index;     /* in the program's numbering */
    uint64_t place;     /* in bytes from the launch's `out` */
    uint64_t row_major; /* the index that overlays draw by */
    uint64_t diagonal;  /* column minus row, for a triangle */
    uint32_t across;    /* a chunk's offset in its row, or a block's column in its region */
    uint32_t down;      /* a block's row in its region */
};

/* Divides a number below 2^31 with one multiplication, by Granlund and Montgomery's method. */
struct divisor {
    uint32_t value, multiplier, shift;
};

struct box_axis {
    struct divisor extent; /* for the axis that is walked, the span of a step */
    uint32_t is_walked;    /* 0 or 1 */
    struct point stride;
};

struct walk {
    uint32_t extent, span; /* of the axis, and of a step along it */
    uint32_t length;       /* the most points that a walk has */
    struct point step;
};

struct box {
    uint32_t walks; /* one for each thread, or each team of threads */
    int rank;       /* if it is 0, the first axis has no strides */
    struct point start;
    struct walk walk;
    struct box_axis axes[BOX_AXES]; /* fastest first */
};

HOST_DEVICE struct point point_after(struct point point, struct point stride, uint64_t steps)
{
    point.index += steps * stride.index;
    point.place += steps * stride.place;
    point.row_major += steps * stride.row_major;
    point.diagonal += steps * stride.diagonal;
    point.across += (uint32_t)steps * stride.across;
    point.down += (uint32_t)steps * stride.down;
    return point;
}

/* Divides *number, and returns the remainder. */
HOST_DEVICE uint32_t take_digit(uint32_t *number, struct divisor divisor)
{
    const uint32_t quotient = (uint32_t)((uint64_t)*number * divisor.multiplier >> divisor.shift);
    const uint32_t digit = *number - quotient * divisor.value;
    *number = quotient;
    return digit;
}

struct walker {
    struct point point;
    uint32_t digit; /* on the axis that is walked */
};

HOST_DEVICE void follow_axis(const struct box_axis *axis, uint32_t *number, struct walker *walker)
{
    const uint32_t digit = take_digit(number, axis->extent);
    walker->point = point_after(walker->point, axis->stride, digit);
    walker->digit += digit * axis->is_walked;
}

/* A number beyond the box's walks gives a walk that is over. Most boxes have one axis, so the first
 * stands outside the loop. */
HOST_DEVICE struct walker walk_start(const struct box *box, uint32_t number)
{
    struct walker walker = {box->start, number < box->walks ? 0 : box->walk.extent};
    follow_axis(&box->axes[0], &number, &walker);
    HOST_DEVICE_NO_UNROLL
    for (int k = 1; k < box->rank; k++)
        follow_axis(&box->axes[k], &number, &walker);
    return walker;
}

HOST_DEVICE bool is_walking(const struct box *box, struct walker walker)
{
    return walker.digit < box->walk.extent;
}

HOST_DEVICE struct walker walk_on(const struct box *box, struct walker walker)
{
    walker.point = point_after(walker.point, box->walk.step, 1);
    walker.digit += box->walk.span;
    return walker;
}
