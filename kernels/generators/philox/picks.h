/* What the rejection and weighted samplers make of one 64-bit word. */
#pragma once

#include "kernels/lanes/lookups.h"

/* In (0, 1), from the word's top 52 bits. */
LANE_FN vf64 open_unit_f64(vu64 word)
{
    return one_point_f64(word >> 12) - (1 - 0x1p-53);
}

/* The top 8 bits name a slot of a table from alias.h. The rest choose the slot or its alias. */
LANE_FN vu64 alias_pick(const uint64_t *slots, vu64 word)
{
    const uint64_t fraction_bits = UINT64_MAX >> 8;
    const vu64 own = word >> 56, slot = look_up_u64(slots, own);
    return select_u64((vi64)(word & fraction_bits) < (vi64)(slot & fraction_bits), own, slot >> 56);
}
