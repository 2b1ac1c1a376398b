/* Plans the distributions that are not random. */
#pragma once

#include "kernels/core/plan.h"

planner_fn plan_range, plan_linear, plan_identity, plan_constant_value, plan_linspace, plan_list;

/* How many elements a range with `stop` has. */
bool range_length(struct spec *spec, uint64_t *length, struct error *error);
