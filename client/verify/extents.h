/* Gathers the differing elements of a tensor into a few boxes, in constant memory. */
#pragma once

#include "kernels/core/plan.h"

#define MAX_EXTENTS 16

struct extent {
    uint64_t first, last; /* its differing elements, counted in the file's order */
    uint64_t count;
    uint64_t low[MAX_RANK], high[MAX_RANK]; /* the coordinates that bound them, both included */
};

/* Starts as zeros, except for the plan. */
struct extents {
    const struct plan *plan;
    /* Boxes join if at most this many elements lie between them along every axis. It starts at 0,
     * and doubles whenever there would be too many. */
    uint64_t gap;
    uint64_t run_first, run_last, run_count; /* the latest elements, which are in no box yet */
    size_t count;
    struct extent list[MAX_EXTENTS + 1];
};

/* Puts the latest elements in a box. */
void extents_end_run(struct extents *extents);

/* Adds `count` elements from `first` to `last`, none further from the next than the gap. Indices
 * must rise. */
static inline void extents_add_run(struct extents *extents, uint64_t first, uint64_t last,
                                   uint64_t count)
{
    if (extents->run_count > 0 && first - extents->run_last - 1 > extents->gap)
        extents_end_run(extents);
    if (extents->run_count == 0)
        extents->run_first = first;
    extents->run_last = last;
    extents->run_count += count;
}

/* Leaves at most MAX_EXTENTS in the list, in the file's order. */
void extents_finish(struct extents *extents);

/* `index` counts in the file's order. */
void coordinates_of(const struct plan *plan, uint64_t index, uint64_t coordinates[MAX_RANK]);
