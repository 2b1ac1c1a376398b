/* A view maps positions in the output to element indices, for slices and column-major order. */
#pragma once

#include <stdint.h>

/* A tensor has up to 32 axes. Quantisation splits the last two into five. */
#define VIEW_AXES 35

/* Write a position in the mixed radix of the extents. Its index is `start`, plus each digit times
 * the stride of its axis. */
struct view {
    uint64_t start;
    int rank; /* at least 1 */
    struct {
        uint64_t extent, stride;
    } axes[VIEW_AXES]; /* fastest first; no two can be merged */
};

/* Some values, in some order. The two views have the same positions, and differ only where a
 * program numbers its elements in a way of its own. */
struct selection {
    const struct view *program, *row_major;
};

/* Adds the next slower axis. An axis that only continues the last one is merged with it. */
static inline void view_add_axis(struct view *view, uint64_t extent, uint64_t stride)
{
    int last = view->rank - 1;
    if (extent == 1)
        return;
    if (last >= 0 && stride == view->axes[last].extent * view->axes[last].stride) {
        view->axes[last].extent *= extent;
        return;
    }
    view->axes[view->rank].extent = extent;
    view->axes[view->rank++].stride = stride;
}

/* After the last view_add_axis. A view of a single element still needs an axis. */
static inline void view_finish(struct view *view)
{
    if (view->rank == 0) {
        view->rank = 1;
        view->axes[0].extent = view->axes[0].stride = 1;
    }
}

/* Where consecutive indices lie along a slower axis, as in column-major order, a *column* is all
 * the positions that the faster axes cover. */
struct columns {
    uint64_t height; /* 1 if the view has no columns */
    uint64_t across; /* how many columns follow each other with consecutive indices */
};

static inline struct columns view_columns(const struct view *view)
{
    uint64_t height = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->axes[axis].stride == 1)
            return (struct columns){.height = height, .across = view->axes[axis].extent};
        height *= view->axes[axis].extent;
    }
    return (struct columns){.height = 1, .across = 1};
}

/* The index at a position. *run is how many positions from there lie along the fastest axis. */
static inline uint64_t view_index(const struct view *view, uint64_t position, uint64_t *run)
{
    uint64_t index = view->start;
    *run = view->axes[0].extent - position;
    for (int axis = 0; axis + 1 < view->rank; axis++) {
        uint64_t rest = position / view->axes[axis].extent;
        uint64_t digit = position - rest * view->axes[axis].extent;
        if (axis == 0)
            *run = view->axes[0].extent - digit;
        index += digit * view->axes[axis].stride;
        position = rest;
    }
    return index + position * view->axes[view->rank - 1].stride;
}
