/* Philox4x32-10: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". */
#pragma once

LANE_FN void swap_odd_words(vu32 words[4])
{
    words[1] = swap_lanes(words[1]);
    words[3] = swap_lanes(words[3]);
}

/* Replaces BATCH counters with their blocks, which still need swap_odd_words. */
LANE_FN void philox_batch(const uint32_t keys[20], vu32 words[WAYS][4])
{
    /* A round leaves words 0 and 2 with their lanes swapped and words 1 and 3 as they came in, so
     * the two kinds meet in step if 1 and 3 start swapped. Ten rounds restore 0 and 2. */
    UNROLL
    for (int way = 0; way < WAYS; way++)
        swap_odd_words(words[way]);
    UNROLL
    for (size_t round = 0; round < 10; round++) {
        UNROLL
        for (int way = 0; way < WAYS; way++) {
            vu32 *c = words[way], high0, low0, high1, low1;
            mul_halves(c[0], 0xD2511F53U, &high0, &low0);
            mul_halves(c[2], 0xCD9E8D57U, &high1, &low1);
            c[0] = high1 ^ (c[1] ^ keys[2 * round]);
            c[1] = low1;
            c[2] = high0 ^ (c[3] ^ keys[2 * round + 1]);
            c[3] = low0;
        }
    }
}

/* Writes the BATCH blocks of these counters. */
LANE_FN void philox_rounds(const uint32_t keys[20], vu32 words[WAYS][4], uint8_t *out)
{
    philox_batch(keys, words);
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        swap_odd_words(words[way]);
        store_blocks(out + way * LANES * GROUP_BYTES, words[way]);
    }
}

/* Group g has the counter (g, stream). These are a batch's, from the tile's `at`th group. */
LANE_FN void philox_counters(const struct program *p, struct groups groups, size_t at,
                             vu32 words[WAYS][4])
{
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        group_numbers(groups, at + way * LANES, &words[way][0], &words[way][1]);
        words[way][2] = splat_u32((uint32_t)p->stream);
        words[way][3] = splat_u32((uint32_t)(p->stream >> 32));
    }
}

/* A batch's Philox blocks, left in registers. They still need swap_odd_words. */
LANE_FN void philox_groups(const struct program *p, struct groups groups, size_t at,
                           vu32 words[WAYS][4])
{
    philox_counters(p, groups, at, words);
    philox_batch(p->keys, words);
}

SOURCE(philox_words)
{
    for (size_t at = 0; at < count; at += BATCH) {
        fetch_ahead(p, groups, at, BATCH);
        vu32 words[WAYS][4];
        philox_counters(p, groups, at, words);
        philox_rounds(p->keys, words, out + at * GROUP_BYTES);
    }
}

/* One block in each 64-bit lane. Replaces a counter, given as its two halves, with its block.
 * Between rounds the upper 32 bits of each word hold junk, which mul_wide ignores. */
LANE_FN void philox_block64(const struct program *p, vu64 *first, vu64 *second)
{
    vu64 c0 = *first, c1 = *first >> 32, c2 = *second, c3 = *second >> 32;
    UNROLL
    for (size_t round = 0; round < 10; round++) {
        const vu64 product0 = mul_wide(c0, 0xD2511F53U), product1 = mul_wide(c2, 0xCD9E8D57U);
        c0 = (product1 >> 32) ^ (c1 ^ (vu64)splat_u32(p->keys[2 * round]));
        c1 = product1;
        c2 = (product0 >> 32) ^ (c3 ^ (vu64)splat_u32(p->keys[2 * round + 1]));
        c3 = product0;
    }
    *first = (c0 & 0xffffffffU) | c1 << 32;
    *second = (c2 & 0xffffffffU) | c3 << 32;
}
