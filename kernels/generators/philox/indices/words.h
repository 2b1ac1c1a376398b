/* Philox4x32-10 with a block in each 64-bit lane, which is where these samplers use it. */
#pragma once

/* Replaces a counter, given as its two halves, with its block. Between rounds the upper 32 bits of
 * each word hold junk, which mul_wide ignores. */
LANE_FN void choice_block(const struct program *p, vu64 *first, vu64 *second)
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
