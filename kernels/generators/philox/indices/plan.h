/* Plans permutation, categorical and zipf. */
#pragma once

#include "kernels/core/plan.h"

bool plan_choice(struct plan *plan, struct error *error);
