/* Plans the distributions that are not random. */
#pragma once

#include "kernels/core/plan.h"

/* For range, linear, identity, constant, linspace and list. */
bool plan_pattern(struct plan *plan, struct error *error);
/* How many elements a range with `stop` has. */
bool range_length(struct spec *spec, uint64_t *length, struct error *error);
