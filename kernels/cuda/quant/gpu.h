#pragma once

#include "kernels/cuda/fill.h"

/* Queues the kernels that write the output of a plan with an encoding: one for each patch. A whole
 * part is one patch, unless blocks of odd width split its pairs. */
bool launch_encoded(const struct fill *fill);
