/* NumPy's basic slicing, and the view that results. */
#pragma once

#include "kernels/core/plan.h"

/* Resolves the spec's slices and sets the output's shape and view. */
bool plan_slice(struct plan *plan, struct error *error);

/* Of a slice that has been resolved. */
static inline uint64_t slice_length(const struct slice *slice)
{
    return divide_up((uint64_t)(slice->stop - slice->start), (uint64_t)slice->step);
}
