/* Plans the key `quant`, and the dtype float4_e2m1fn_x2. plan_create calls the first three. */
#pragma once

#include "kernels/core/plan.h"

#define NVFP4_GREATEST_VALUE (448.0 * 6) /* the greatest scale times the greatest code */

/* Before the values are planned. For float4_e2m1fn_x2 it changes the spec to that of the values:
 * float32, with twice the last extent. */
bool quant_choose(struct plan *plan, struct error *error);
/* After the values are planned: puts the spec back, and sets the output's dtype and shape. */
bool plan_quant(struct plan *plan, struct error *error);
/* After slicing: turns the cost of a byte of the source into that of a byte of the output. */
void quant_set_cost(struct plan *plan);

/* float4.c and schemes.c: the two cases of quant_choose and of plan_quant. */
bool choose_float4(struct plan *plan, struct error *error);
bool plan_float4(struct plan *plan, struct error *error);
bool choose_scheme(struct plan *plan, struct error *error);
bool plan_scheme(struct plan *plan, struct error *error);

/* global_scale.c: what `global_scale=auto` stands for, once the values are planned. It is a normal
 * float32. */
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
