#pragma once

#include "kernels/cpu/isa.h"

/* Writes `count` elements of the output of a plan with an encoding. */
void make_encoded(const struct stages *stages, const struct plan *plan, uint64_t first,
                  uint64_t count, uint8_t *out);
