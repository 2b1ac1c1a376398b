/* Interleaving loads and stores, from a SIMD target's zip operations. A zip interleaves the low or
 * high halves of each 128 bits of its operands. */
#pragma once

LANE_FN void store_pairs32(uint8_t *out, vu32 first, vu32 second)
{
    store_u32(out, zip_low32(first, second));
    store_u32(out + sizeof first, zip_high32(first, second));
}

LANE_FN void load_pairs64(const uint8_t *in, vu64 *first, vu64 *second)
{
    vu64 a = load_u64(in), b = load_u64(in + sizeof a);
    *first = zip_low64(a, b);
    *second = zip_high64(a, b);
}

LANE_FN void store_pairs64(uint8_t *out, vu64 first, vu64 second)
{
    store_u64(out, zip_low64(first, second));
    store_u64(out + sizeof first, zip_high64(first, second));
}

LANE_FN void store_blocks(uint8_t *out, const vu32 words[4])
{
    store_pairs64(out, (vu64)zip_low32(words[0], words[1]), (vu64)zip_low32(words[2], words[3]));
    store_pairs64(out + 2 * sizeof(vu32), (vu64)zip_high32(words[0], words[1]),
                  (vu64)zip_high32(words[2], words[3]));
}
