/* What the frameworks' planners have in common. Unlike `philox`, they round parameters to the dtype
 * and let a value overflow to infinity. */
#pragma once

#include "kernels/core/plan.h"

/* Like plan_real_draw, but nothing is clamped. */
void plan_framework_draw(struct plan *plan, enum draw draw32, enum draw draw64);
/* A resolved parameter, as a value of the dtype. */
bool round_param(struct plan *plan, enum param param, struct real *value, struct error *error);
/* Resolves low and high of a floating uniform, and makes them the program's shift and scale. */
bool plan_framework_bounds(struct plan *plan, struct error *error);

/* How a framework makes integers: low + word mod (high - low). */
struct modulo_rule {
    int128 max_high;
    int128 wide_from; /* from this span up, a word has 64 bits */
    enum draw draw32, draw64;
};
/* PyTorch's, on the CPU as on CUDA. */
extern const struct modulo_rule torch_modulo_rule;

bool plan_modulo(struct plan *plan, const struct modulo_rule *rule, struct error *error);
