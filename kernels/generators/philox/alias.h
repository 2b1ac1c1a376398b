/* Builds the tables of Walker's alias method, which alias_pick reads. A slot has its alias in the
 * top 8 bits, and its threshold from the top of the other 56. */
#pragma once

#include "kernels/core/samplers.h"

/* The weights are finite, none is negative, and one is above 0. Thresholds get their top
 * `threshold_bits`, at most 56; the rest are 0. */
void build_alias_table(const double weights[ALIAS_SLOTS], unsigned threshold_bits,
                       uint64_t slots[ALIAS_SLOTS]);
/* The same from integer weights, which add up to 2^(threshold_bits + 8). */
void build_exact_alias_table(const uint64_t weights[ALIAS_SLOTS], unsigned threshold_bits,
                             uint64_t slots[ALIAS_SLOTS]);
double greatest_weight(const double weights[ALIAS_SLOTS]);
