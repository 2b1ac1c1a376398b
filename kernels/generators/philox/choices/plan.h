/* Plans permutation, categorical and zipf. */
#pragma once

#include "kernels/plan/plan.h"

bool plan_choice(struct plan *plan, struct error *error);
