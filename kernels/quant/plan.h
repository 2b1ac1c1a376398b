#pragma once

#include "kernels/core/plan.h"

/* Before the values are planned. For float4_e2m1fn_x2 it leaves the spec as that of the values,
 * float32 with twice the last extent, and sets `encoding.packs_float4`. */
bool encoding_choose(struct plan *plan, struct error *error);
/* After: puts the spec back, and gives the output its dtype and its whole shape. */
bool plan_encoding(struct plan *plan, struct error *error);
