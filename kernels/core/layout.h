/* A layout maps positions in the output to places in a caller's array, with any strides. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/plan.h"

/* Write a position in the mixed radix of the extents. Its element lies at each digit times the
 * stride of its axis, in bytes from the element at position 0. */
struct layout {
    int rank; /* at least 1 */
    struct {
        uint64_t extent;
        int64_t stride;
    } axes[VIEW_AXES]; /* fastest first; no two can be merged */
};

/* Where the element at a position lies, in bytes from the one at position 0. */
static inline int64_t layout_place(const struct layout *layout, uint64_t position)
{
    int64_t place = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        place += (int64_t)(position % layout->axes[axis].extent) * layout->axes[axis].stride;
        position /= layout->axes[axis].extent;
    }
    return place;
}

/* The bytes from an array's lowest to its highest. */
struct reach {
    int64_t lowest; /* its place */
    uint64_t bytes;
};
struct reach layout_reach(const struct layout *layout, size_t element_bytes);

/* As view_add_axis. */
static inline void layout_add_axis(struct layout *layout, uint64_t extent, int64_t stride)
{
    const int last = layout->rank - 1;
    if (extent == 1)
        return;
    if (last >= 0 && stride == (int128)layout->axes[last].extent * layout->axes[last].stride) {
        layout->axes[last].extent *= extent;
        return;
    }
    layout->axes[layout->rank].extent = extent;
    layout->axes[layout->rank].stride = stride;
    layout->rank++;
}

/* For an array of the plan's output shape, with these strides in bytes, one for each axis. */
void layout_init(struct layout *layout, const struct plan *plan, const int64_t *strides);
/* The same for an array that will be written: refuses strides by which elements overlap. */
bool layout_create(struct layout *layout, const struct plan *plan, const int64_t *strides,
                   struct error *error);
/* Whether the elements follow each other as they do in the output. */
bool layout_is_dense(const struct layout *layout, const struct plan *plan);

/* False if each step down a column would cost a seek, a whole row or a whole block. */
bool plan_suits_columns(const struct plan *plan);
/* For the CPU: if an array with these strides in bytes has no gaps and long columns, as a
 * transposed matrix has, puts the output in the order of its memory, with one axis. */
bool plan_follow_array(struct plan *plan, const int64_t *strides);
