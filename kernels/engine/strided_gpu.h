/* The part of strided.h for a target in a GPU's memory, a layout that is not dense, and a count
 * above 0. */
#pragma once

#include "kernels/engine/strided.h"

bool fill_strided_gpu(struct tensor *tensor, const struct layout *layout, uint64_t first,
                      uint64_t count, const struct target *target, struct error *error);
