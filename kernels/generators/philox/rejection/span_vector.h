/* Spans for SIMD targets. span.h documents the names.
 *
 * Retrying a whole vector until its last lane is accepted would waste most of the work. So every
 * element first tries the squeeze alone, and those left are packed into full vectors again for each
 * later pass. */
#pragma once

#include "kernels/lanes/sift.h"

#define SPAN_ELEMENTS 768 /* a multiple of four batches on every target */
/* These run for hundreds of elements, so one copy of each is enough. */
#define SPAN_FN static __attribute__((noinline, unused))
#define SPAN_LOOP

struct element_span {
    struct groups groups;
    unsigned shift; /* a group has 2^shift elements */
    size_t count;
};

LANE_FN struct element_span span_at(struct groups groups, unsigned shift, size_t at, size_t end)
{
    struct element_span span = {.groups = groups, .shift = shift, .count = end - at};
    if (span.count > SPAN_ELEMENTS)
        span.count = SPAN_ELEMENTS;
    span.groups.first += at >> shift;
    if (groups.low) {
        span.groups.low += at >> shift;
        span.groups.high += at >> shift;
    }
    return span;
}

LANE_FN size_t span_bytes(const struct element_span *span)
{
    return 8 * span->count;
}

SPAN_FN void listed_blocks(const uint32_t keys[20], uint64_t stream, const uint64_t numbers[BATCH],
                           uint8_t *out)
{
    uint32_t low[BATCH], high[BATCH];
    for (size_t k = 0; k < BATCH; k += LANES64) {
        const vu64 number = load_u64((const uint8_t *)(numbers + k));
        store_low32((uint8_t *)(low + k), number);
        store_low32((uint8_t *)(high + k), number >> 32);
    }
    string_blocks(keys, stream, (struct groups){.low = low, .high = high}, out);
}

/* A batch of blocks from the `at`th, at 2^shift blocks to a group. */
SPAN_FN void group_blocks(const uint32_t keys[20], uint64_t stream, const struct groups *groups,
                          unsigned shift, size_t at, uint8_t *out)
{
    const uint64_t first = item_number(*groups, shift, at);
    if (!groups->low && first >> 32 == (first + BATCH - 1) >> 32) {
        string_blocks(keys, stream, (struct groups){.first = first}, out);
        return;
    }
    uint64_t numbers[BATCH];
    for (size_t k = 0; k < BATCH; k++)
        numbers[k] = item_number(*groups, shift, at + k);
    listed_blocks(keys, stream, numbers, out);
}

/* The span's blocks, where 2^block_shift elements read each. */
SPAN_FN void span_blocks(const struct program *p, const struct element_span *span, unsigned string,
                         unsigned block_shift, uint8_t *out)
{
    uint32_t keys[20];
    string_keys(p, string, keys);
    for (size_t at = 0; at < span->count >> block_shift; at += BATCH)
        group_blocks(keys, p->stream, &span->groups, span->shift - block_shift, at,
                     out + at * GROUP_BYTES);
}

LANE_FN void span_words(const struct program *p, const struct element_span *span, unsigned string,
                        uint8_t *out)
{
    span_blocks(p, span, string, 1, out);
}

/* Separates the halves of `count` blocks, rounded up to whole vectors. */
LANE_FN void split_blocks(const uint8_t *blocks, size_t count, uint8_t *firsts, uint8_t *seconds)
{
    for (size_t at = 0; at < 8 * count; at += VECTOR64) {
        const vu64 low = load_u64(blocks + 2 * at), high = load_u64(blocks + 2 * at + VECTOR64);
        store_u64(firsts + at, even_lanes64(low, high));
        store_u64(seconds + at, odd_lanes64(low, high));
    }
}

LANE_FN void span_pairs(const struct program *p, const struct element_span *span, unsigned string,
                        uint8_t *firsts, uint8_t *seconds)
{
    uint8_t blocks[SPAN_ELEMENTS * GROUP_BYTES] __attribute__((aligned(64)));
    span_blocks(p, span, string, 0, blocks);
    split_blocks(blocks, span->count, firsts, seconds);
}

LANE_FN void count_squeezes(const struct count_hat *hat, const uint8_t *blocks, size_t bytes,
                            uint8_t *out)
{
    for (size_t at = 0; at < bytes; at += VECTOR64) {
        const vu64 low = load_u64(blocks + 2 * at), high = load_u64(blocks + 2 * at + VECTOR64);
        vf64 offset;
        store_f64(out + at,
                  count_squeeze(hat, even_lanes64(low, high), odd_lanes64(low, high), &offset));
    }
}

/* The elements that have no value yet, by their places in the span. */
struct pending {
    size_t count;
    uint16_t places[SPAN_ELEMENTS];
};

LANE_FN void list_rejected(const uint8_t *values, size_t count, struct pending *pending)
{
    size_t listed = 0;
    for (size_t at = 0; at < count; at += 64) {
        uint64_t rejected = 0;
        for (size_t k = 0; k < 64 && at + k < count; k += LANES64)
            rejected |= signs_f64(load_f64(values + 8 * (at + k))) << k;
        for (; rejected != 0; rejected &= rejected - 1)
            pending->places[listed++] = (uint16_t)(at + (size_t)__builtin_ctzll(rejected));
    }
    pending->count = listed;
}

/* Where the pending elements' blocks come from: the squeeze's blocks, or if NULL, a string. */
struct supply {
    const uint8_t *blocks;
    uint64_t stream;
    uint32_t keys[20];
};

/* Fills `words` for `count` elements, and for the rest of their last vector. */
LANE_FN void gather_words(const struct supply *supply, const struct element_span *span,
                          unsigned block_shift, const uint16_t *places, size_t count,
                          struct attempts *words)
{
    uint8_t blocks[BATCH * GROUP_BYTES] __attribute__((aligned(64)));
    uint64_t numbers[BATCH] = {0};
    const size_t padded = (count + LANES64 - 1) / LANES64 * LANES64;
    for (size_t k = 0; k < padded; k++) {
        const size_t place = places[k < count ? k : 0];
        const uint64_t parity = place % 2;
        memcpy(words->parities + 8 * k, &parity, 8);
        if (supply->blocks)
            memcpy(blocks + k * GROUP_BYTES, supply->blocks + (place >> block_shift) * GROUP_BYTES,
                   GROUP_BYTES);
        else
            numbers[k] = item_number(span->groups, span->shift, place) >> block_shift;
    }
    if (!supply->blocks)
        listed_blocks(supply->keys, supply->stream, numbers, blocks);
    split_blocks(blocks, count, words->firsts, words->seconds);
}

LANE_FN void attempt_pending(const struct supply *supply, const struct element_span *span,
                             struct hat hat, struct pending *pending, uint8_t *out)
{
    struct attempts words;
    double values[BATCH] __attribute__((aligned(64)));
    size_t left = 0;
    for (size_t at = 0; at < pending->count; at += BATCH) {
        const size_t count = pending->count - at < BATCH ? pending->count - at : BATCH;
        gather_words(supply, span, hat_block_shift(hat), pending->places + at, count, &words);
        hat_attempts(hat, &words, 8 * count, (uint8_t *)values);
        for (size_t k = 0; k < count; k++) {
            const uint16_t place = pending->places[at + k];
            memcpy(out + (size_t)8 * place, &values[k], 8);
            pending->places[left] = place;
            left += values[k] < 0;
        }
    }
    pending->count = left;
}

LANE_FN void span_sample(const struct program *p, const struct element_span *span, unsigned string,
                         struct hat hat, uint8_t *out)
{
    const struct element_span own = *span; /* a copy, which writes to `out` cannot alias */
    uint8_t blocks[SPAN_ELEMENTS * GROUP_BYTES] __attribute__((aligned(64)));
    span_blocks(p, span, string, hat_block_shift(hat), blocks);
    if (hat.gamma)
        gamma_squeezes(hat.gamma, blocks, span_bytes(&own), out);
    else
        count_squeezes(hat.count, blocks, span_bytes(&own), out);

    struct pending pending;
    list_rejected(out, own.count, &pending);
    struct supply supply = {.blocks = blocks, .stream = p->stream};
    for (unsigned attempt = 0; attempt < MAX_ATTEMPTS && pending.count > 0; attempt++) {
        if (attempt > 0) {
            supply.blocks = NULL;
            string_keys(p, string + attempt * STRINGS_PER_ATTEMPT, supply.keys);
        }
        attempt_pending(&supply, &own, hat, &pending, out);
    }
    const double fallback = hat_fallback(hat);
    for (size_t k = 0; k < pending.count; k++)
        memcpy(out + (size_t)8 * pending.places[k], &fallback, 8);
}
