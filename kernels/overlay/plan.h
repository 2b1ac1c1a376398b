/* Plans specials, sparsity and triangles. */
#pragma once

#include "kernels/core/plan.h"

/* After the generator's planner: checks and resolves the overlay's keys. */
bool plan_overlay(struct plan *plan, struct error *error);
