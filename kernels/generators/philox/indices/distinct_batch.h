/* Many draws of a distinct row at once, for SIMD targets. They equal those of distinct_draws. */
#pragma once

#include <assert.h>

#include "kernels/generators/philox/indices/distinct_row.h"
#include "kernels/lanes/sift.h"

#define MAX_DRAWS 192 /* computed together */
static_assert(MAX_DRAWS % BATCH == 0 && MAX_DRAWS <= 256, "whole batches, numbered by a byte");

LANE_FN void batch_blocks(const struct program *p, const struct distinct_row *row, size_t count,
                          uint8_t *blocks)
{
    for (size_t at = 0; at < count; at += BATCH) {
        vu32 words[WAYS][4];
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            const vu32 draw = block_order(iota_u32()) + (uint32_t)(row->draws + at + way * LANES);
            words[way][0] = draw ^ (uint32_t)row->first;
            words[way][1] = splat_u32((uint32_t)(row->first >> 32));
            words[way][2] = splat_u32((uint32_t)row->second);
            words[way][3] = splat_u32((uint32_t)(row->second >> 32));
        }
        philox_rounds(p->keys, words, blocks + at * GROUP_BYTES);
    }
}

/* Gathers the draws that fell in a Zipf's tail, so that its formula runs on full vectors. */
LANE_FN void batch_tails(const struct zipf_tail *tail, const uint8_t *blocks, size_t count,
                         uint64_t *choices)
{
    uint8_t places[MAX_DRAWS], words[8 * (MAX_DRAWS + LANES64)];
    size_t found = 0;
    TILE_UNROLL
    for (size_t k = 0; k < count; k++) {
        places[found] = (uint8_t)k;
        found += choices[k] == TAIL_SLOT;
    }
    for (size_t k = 0; k < found; k++)
        memcpy(words + 8 * k, blocks + (size_t)places[k] * GROUP_BYTES + 8, 8);
    store_u64(words + 8 * found, splat_u64(0));
    for (size_t at = 0; at < 8 * found; at += VECTOR64)
        store_f64(words + at, zipf_tail_log(tail, load_u64(words + at)));
    for (size_t at = 0; at < 8 * found; at += VECTOR64)
        store_u64(words + at, zipf_tail_rank(tail, load_f64(words + at)));
    for (size_t k = 0; k < found; k++)
        memcpy(&choices[places[k]], words + 8 * k, 8);
}

/* Puts the row's next `count` draws in `choices`. `count` is a multiple of BATCH. */
LANE_FN void batch_draws(const struct program *p, const struct distinct_row *row, size_t count,
                         uint64_t *choices)
{
    const struct weighted *table = &p->indices.weighted;
    uint8_t blocks[MAX_DRAWS * GROUP_BYTES];
    batch_blocks(p, row, count, blocks);
    for (size_t k = 0; k < count; k += LANES64) {
        const uint8_t *in = blocks + k * GROUP_BYTES;
        const vu64 word = even_lanes64(load_u64(in), load_u64(in + VECTOR64));
        store_u64((uint8_t *)(choices + k), slot_pick(table, word));
    }
    if (table->has_tail)
        batch_tails(&table->tail, blocks, count, choices);
}
