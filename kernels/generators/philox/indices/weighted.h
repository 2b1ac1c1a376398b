/* Independent choices by weight, for categorical and zipf. Half of a block picks from an alias
 * table. If the pick is a Zipf's tail, the other half picks within the tail, by inversion. */
#pragma once

#include "kernels/generators/philox/indices/integers.h"
#include "kernels/generators/philox/picks.h"

/* ln(1 + x), for x > -1. What the sum rounds away matters only near 1, where 2 - sum is 1 / sum. */
LANE_FN vf64 log_of_1_plus(vf64 x)
{
    const vf64 sum = x + 1.0;
    const vf64 lost = (x - (sum - 1.0)) * at_least_f64(2.0 - sum, splat_f64(0));
    return fma_f64(minus_2_log_f64(sum), splat_f64(-0.5), lost);
}

LANE_FN vf64 zipf_tail_log(const struct zipf_tail *tail, vu64 word)
{
    return log_of_1_plus(open_unit_f64(word) * tail->growth);
}

LANE_FN vu64 zipf_tail_rank(const struct zipf_tail *tail, vf64 logarithm)
{
    const vf64 x = exp_f64(logarithm * tail->power) * tail->start;
    const vf64 rank = clamp_f64(x - tail->bend / x, ALIAS_SLOTS, tail->last_rank);
    return bits_f64(rank + 0x1p52) - bits_f64(splat_f64(0x1p52 + 1));
}

LANE_FN vu64 zipf_tail_pick(const struct zipf_tail *tail, vu64 word)
{
    return zipf_tail_rank(tail, zipf_tail_log(tail, word));
}

/* Ones in place of the depth keep it out of the comparison with the threshold. */
LANE_FN vu64 slot_pick(const struct weighted *table, vu64 word)
{
    const uint64_t depth_bits = table->has_depths ? UINT32_MAX : 0;
    return alias_pick(table->slots, word | depth_bits);
}

/* Turns each counter, given as its two halves, into a pick, which replaces `first`. Short loops,
 * one for each step, let the processor overlap the vectors. */
LANE_FN void weighted_picks(const struct program *p, vu64 *first, vu64 *second, size_t vectors)
{
    const struct weighted *table = &p->indices.weighted;
    for (size_t k = 0; k < vectors; k++)
        philox_block64(p, &first[k], &second[k]);
    for (size_t k = 0; k < vectors; k++)
        first[k] = slot_pick(table, first[k]);
    if (!table->has_tail)
        return;
    for (size_t k = 0; k < vectors; k++) {
        const mask64 in_tail = first[k] == TAIL_SLOT;
        if (any64(in_tail))
            first[k] = select_u64(in_tail, zipf_tail_pick(&table->tail, second[k]), first[k]);
    }
}

SOURCE(weighted_indices)
{
    ONE_COPY
    for (size_t at = 0; at < count << p->group_shift; at += BATCH) {
        vu64 first[INTEGER_VECTORS], second[INTEGER_VECTORS];
        uint64_t integers[BATCH];
        for (size_t k = 0; k < INTEGER_VECTORS; k++) {
            first[k] = element_indices(p, groups, at + k * LANES64);
            second[k] = splat_u64(p->stream);
        }
        weighted_picks(p, first, second, INTEGER_VECTORS);
        memcpy(integers, first, sizeof integers);
        store_integers(p, integers, at, out);
    }
}
