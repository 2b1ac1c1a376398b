/* The two halves of encoding_choose and of plan_encoding. */
#pragma once

#include "kernels/core/plan.h"

#define NVFP4_GREATEST_VALUE (448.0 * 6) /* the greatest scale times the greatest code */

bool choose_float4(struct plan *plan, struct error *error);
bool plan_float4(struct plan *plan, struct error *error);

bool choose_quant(struct plan *plan, struct error *error);
bool plan_quant(struct plan *plan, struct error *error);

/* What `global_scale=auto` stands for, once the values are planned: a normal float32. */
double fitted_global_scale(const struct plan *plan);

/* Whether the shape has at most this many elements. */
static inline bool has_at_most(const uint64_t *shape, int rank, uint64_t most)
{
    uint64_t count = 1;
    bool overflows = false;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == 0)
            return true;
        overflows |= __builtin_mul_overflow(count, shape[axis], &count);
    }
    return !overflows && count <= most;
}
