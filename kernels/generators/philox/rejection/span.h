/* A span is the elements that a sampler works on at once: one with a single lane, else several
 * hundred. span_scalar.h and span_vector.h each define, for consecutive 8-byte values at `out`:
 *
 *     SPAN_ELEMENTS   the most that a span holds
 *     SPAN_FN         what declares a function of a span
 *     SPAN_LOOP       what precedes a loop over spans
 *     span_at         the span that starts at a tile's `at`th element
 *     span_bytes      the size of its values
 *     span_words      each element's 64-bit word of a string
 *     span_pairs      the two halves of each element's block of a string
 *     span_sample     each element's first accepted attempt under a hat
 *
 * A string is the Philox blocks of one key. */
#pragma once

/* Attempt n of an element's first variate reads string STRING_FIRST + n STRINGS_PER_ATTEMPT. */
enum {
    STRING_FIRST,
    STRING_SECOND,
    STRING_FIRST_BOOST,
    STRING_SECOND_BOOST,
    STRINGS_PER_ATTEMPT
};

/* Every round's key. Seeds that differ by a small multiple of the multiplier have strings in
 * common, so the multiplier must not be a usual spacing of seeds, such as the golden ratio. The
 * multiplier is the XXH3-64 of "string". */
LANE_FN void string_keys(const struct program *p, unsigned string, uint32_t keys[20])
{
    const uint64_t tweak = string * 0xD8AD194648E774F1U;
    UNROLL
    for (size_t round = 0; round < 10; round++) {
        keys[2 * round] = (p->keys[0] ^ (uint32_t)tweak) + (uint32_t)round * 0x9E3779B9U;
        keys[2 * round + 1] =
            (p->keys[1] ^ (uint32_t)(tweak >> 32)) + (uint32_t)round * 0xBB67AE85U;
    }
}

/* Writes the BATCH blocks that have these numbers. */
LANE_FN void string_blocks(const uint32_t keys[20], uint64_t stream, struct groups numbers,
                           uint8_t *out)
{
    vu32 words[WAYS][4];
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        group_numbers(numbers, way * LANES, &words[way][0], &words[way][1]);
        words[way][2] = splat_u32((uint32_t)stream);
        words[way][3] = splat_u32((uint32_t)(stream >> 32));
    }
    philox_rounds(keys, words, out);
}

/* The number of a tile's `at`th item, at 2^shift items to a group. */
LANE_FN uint64_t item_number(struct groups groups, unsigned shift, size_t at)
{
    return group_number(groups, at >> shift) << shift | (at & (((size_t)1 << shift) - 1));
}

#if LANES == 1
#include "kernels/generators/philox/rejection/span_scalar.h"
#else
#include "kernels/generators/philox/rejection/span_vector.h"
#endif
