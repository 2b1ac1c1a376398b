/* Rows drawn by weight without replacement, in two phases.
 *
 * First a row takes independent draws and skips the repeats, which is all that most rows need.
 * After MAX_REPEATS repeats in succession, too little weight is left for skipping, and the unpicked
 * choices run a race: each gets an exponential time divided by its weight, and they follow in the
 * order of their times. In both phases a pick is in proportion to the remaining weights. */
#pragma once

#include "kernels/generators/philox/indices/weighted.h"

#define RACE_BLOCKS 0x10000U /* a race's first block, past any row's draws */
#define RUNNER_BITS ((uint64_t)MAX_DISTINCT_CHOICES - 1)

struct distinct_row {
    uint64_t start;         /* the index of its first element */
    uint64_t first, second; /* its block, from which its counters are made */
    unsigned draws, repeats, picks;
};

LANE_FN struct distinct_row distinct_row_at(const struct program *p, uint64_t index)
{
    const uint64_t number = index / p->indices.row_length;
    vu64 first = splat_u64(number), second = splat_u64(p->stream);
    philox_block64(p, &first, &second);
    const struct distinct_row row = {
        number * p->indices.row_length, lane_of_u64(first, 0), lane_of_u64(second, 0), 0, 0, 0};
    return row;
}

/* Puts the row's next `count` draws in `choices`. `scratch` is as long. Spare lanes repeat a draw,
 * so that they do not call for a Zipf's tail. */
LANE_FN void distinct_draws(const struct program *p, const struct distinct_row *row, vu64 *choices,
                            vu64 *scratch, size_t count)
{
    const size_t vectors = (count + LANES64 - 1) / LANES64;
    for (size_t k = 0; k < vectors; k++) {
        choices[k] = ((iota_u64() + k * LANES64) % count + row->draws) ^ row->first;
        scratch[k] = splat_u64(row->second);
    }
    weighted_picks(p, choices, scratch, vectors);
}

/* Replaces `count` choices with their times, as sort keys whose low bits are the choice. A key
 * holds ln(time) + 64, which is positive and cannot overflow however small the weight. Both arrays
 * are of whole vectors. Short loops, one for each step, let the processor overlap the vectors. */
LANE_FN void race_times(const struct program *p, const struct distinct_row *row, uint8_t *choices,
                        uint8_t *scratch, size_t count)
{
    const struct weighted *table = &p->indices.weighted;
    for (size_t at = 0; at < 8 * count; at += VECTOR64) {
        vu64 first = (load_u64(choices + at) + RACE_BLOCKS) ^ row->first;
        vu64 second = splat_u64(row->second);
        philox_block64(p, &first, &second);
        store_f64(scratch + at, open_unit_f64(first));
    }
    for (size_t at = 0; at < 8 * count; at += VECTOR64)
        store_f64(scratch + at, 0.5 * minus_2_log_f64(load_f64(scratch + at)));
    for (size_t at = 0; at < 8 * count; at += VECTOR64)
        store_f64(scratch + at, affine_f64(minus_2_log_f64(load_f64(scratch + at)), -0.5, 64));
    for (size_t at = 0; at < 8 * count; at += VECTOR64) {
        const vu64 choice = load_u64(choices + at);
        vf64 depth;
        if (table->has_depths)
            depth = f64_from_u64(look_up_u64(table->slots, choice) & UINT32_MAX) * DEPTH_UNIT;
        else
            depth = -0.5 * minus_2_log_f64(f64_from_u64(choice + 1)) * table->exponent;
        store_u64(choices + at, (bits_f64(load_f64(scratch + at) + depth) & ~RUNNER_BITS) | choice);
    }
}
