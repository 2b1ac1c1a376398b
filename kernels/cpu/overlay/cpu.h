#pragma once

#include "kernels/cpu/isa.h"

/* Writes `count` of the selected values, from position `first`, with their overlay. */
void make_values(const struct stages *stages, const struct plan *plan, struct selection selection,
                 uint64_t first, uint64_t count, uint8_t *out);
