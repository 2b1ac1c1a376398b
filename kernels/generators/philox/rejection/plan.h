#pragma once

#include "kernels/core/plan.h"

bool plan_law(struct plan *plan, struct error *error);
