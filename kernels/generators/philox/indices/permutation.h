/* A keyed bijection of the span for each row.
 *
 * A short span gets a Fisher-Yates shuffle. Any other gets a generalised Feistel network, on a grid
 * whose last line may be short. A pass rotates every line by a hash of its number, and then every
 * file, which is a column of the grid. Each rotates within its own length, so no value ever leaves
 * the span and nothing has to be tried again. A full line's length is even, so that odd
 * permutations come up as often as even ones. */
#pragma once

#include "kernels/generators/philox/indices/integers.h"

/* A batch of elements on their way through the network. */
struct shuffling {
    vu64 row_starts[INTEGER_VECTORS]; /* the index at which each element's row begins */
    uint8_t keys[4][4 * BATCH];       /* the words of that row's block */
    uint8_t files[4 * BATCH], lines[4 * BATCH];
};

/* Finds the rows of the batch's `vector`th elements, and their keys. */
LANE_FN void shuffle_enter_rows(const struct program *p, vu64 index, size_t vector,
                                struct shuffling *batch)
{
    const uint64_t length = p->indices.row_length;
    vu64 row = mul_high64(index, p->indices.row_inverse, splat_u64(0)); /* short by at most 1 */
    row = select_u64(index - row * length < length, row, row + 1);
    batch->row_starts[vector] = row * length;

    vu64 first = row, second = splat_u64(p->stream);
    philox_block64(p, &first, &second);
    const size_t offset = 4 * LANES64 * vector;
    store_low32(batch->keys[0] + offset, first);
    store_low32(batch->keys[1] + offset, first >> 32);
    store_low32(batch->keys[2] + offset, second);
    store_low32(batch->keys[3] + offset, second >> 32);
}

/* Puts each element at its column's place in the grid. In a long row the keys seldom change. */
LANE_FN void shuffle_place(const struct program *p, struct groups groups, size_t at,
                           struct shuffling *batch)
{
    const unsigned width_bits = p->indices.shuffle.width_bits;
    for (size_t vector = 0; vector < INTEGER_VECTORS; vector++) {
        const vu64 index = element_indices(p, groups, at + vector * LANES64);
        if (any64(index - batch->row_starts[vector] >= p->indices.row_length))
            shuffle_enter_rows(p, index, vector, batch);
        const vu64 column = index - batch->row_starts[vector];
        store_low32(batch->files + 4 * LANES64 * vector, column & ((1U << width_bits) - 1));
        store_low32(batch->lines + 4 * LANES64 * vector, column >> width_bits);
    }
}

LANE_FN vu32 shuffle_hash(vu32 x, vu32 first_key, vu32 second_key, uint32_t pass)
{
    x = (x ^ (first_key + pass * 0x9E3779B9U)) * 0x85EBCA6BU;
    x = (x ^ (x >> 16) ^ (second_key + pass * 0xBB67AE85U)) * 0xC2B2AE35U;
    return (x ^ (x >> 15)) * 0xD2511F53U;
}

/* x mod length, for x < 2 length <= 2^32. */
LANE_FN vu32 shuffle_wrap(vu32 x, vu32 length)
{
    const vu32 over = x - length;
    return over + (length & (vu32)((vi32)over >> 31));
}

/* The next two return an element's new file and its new line. */
LANE_FN vu32 rotate_line(const struct shuffle *grid, vu32 file, vu32 line, vu32 hash)
{
    const mask32 is_last = line == grid->full_lines;
    const vu32 in_full =
        (file + (hash >> (32 - grid->width_bits))) & ((1U << grid->width_bits) - 1);
    if (!any32(is_last))
        return in_full;
    const vu32 in_last = shuffle_wrap(file + mul_high32(hash, grid->rest), splat_u32(grid->rest));
    return select_u32(is_last, in_last, in_full);
}

LANE_FN vu32 rotate_file(const struct shuffle *grid, vu32 file, vu32 line, vu32 hash)
{
    const mask32 is_tall = (vi32)file < (int32_t)grid->rest;
    const vu32 in_tall = mul_high32(hash, grid->full_lines + 1);
    const vu32 shift = select_u32(is_tall, in_tall, mul_high32(hash, grid->full_lines));
    return shuffle_wrap(line + shift, ((file - grid->rest) >> 31) + grid->full_lines);
}

LANE_FN void shuffle_passes(const struct shuffle *grid, struct shuffling *batch)
{
    vu32 file[WAYS], line[WAYS];
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        file[way] = load_u32(batch->files + way * VECTOR32);
        line[way] = load_u32(batch->lines + way * VECTOR32);
    }
    ONE_COPY
    for (uint32_t pass = 0; pass < grid->passes; pass++) {
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            const vu32 hash = shuffle_hash(line[way], load_u32(batch->keys[0] + way * VECTOR32),
                                           load_u32(batch->keys[1] + way * VECTOR32), pass);
            file[way] = rotate_line(grid, file[way], line[way], hash);
        }
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            const vu32 hash = shuffle_hash(file[way], load_u32(batch->keys[2] + way * VECTOR32),
                                           load_u32(batch->keys[3] + way * VECTOR32), pass);
            line[way] = rotate_file(grid, file[way], line[way], hash);
        }
    }
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        store_u32(batch->files + way * VECTOR32, file[way]);
        store_u32(batch->lines + way * VECTOR32, line[way]);
    }
}

/* The next digit, below `base`, of a 64-bit fraction that is held as two words. */
LANE_FN vu64 next_digit(vu64 *low, vu64 *high, uint32_t base)
{
    *low = mul_wide(*low, base);
    *high = mul_wide(*high, base) + (*low >> 32);
    return *high >> 32;
}

LANE_FN vu64 after_swap(vu64 value, uint32_t one, vu64 other)
{
    return select_u64(value == one, other, select_u64(value == other, splat_u64(one), value));
}

/* Follows each element through the swaps. The halves of its key take turns to choose them. */
LANE_FN void shuffle_swaps(uint32_t span, struct shuffling *batch)
{
    for (size_t at = 0; at < 4 * BATCH; at += 4 * LANES64) {
        vu64 value = load_widened(batch->files + at), words[4];
        UNROLL
        for (size_t k = 0; k < 4; k++)
            words[k] = load_widened(batch->keys[k] + at);
        ONE_COPY
        for (uint32_t k = 1; k < span; k += 2) {
            value = after_swap(value, k, next_digit(&words[0], &words[1], k + 1));
            if (k + 1 < span)
                value = after_swap(value, k + 1, next_digit(&words[2], &words[3], k + 2));
        }
        store_low32(batch->files + at, value);
    }
}

/* Whole shuffles of a short span, one row to a lane and four bits to a column. Swapping columns in
 * the reverse order equals following each element through the swaps. */
LANE_FN vu64 shuffle_rows(const struct program *p, vu64 row)
{
    const uint32_t span = p->indices.shuffle.rest;
    vu64 first = row, second = splat_u64(p->stream), digits[MAX_SWAPPED_SPAN + 1];
    philox_block64(p, &first, &second);
    vu64 words[4] = {first, first >> 32, second, second >> 32};
    for (uint32_t k = 1; k < span; k += 2) {
        digits[k] = next_digit(&words[0], &words[1], k + 1);
        digits[k + 1] = next_digit(&words[2], &words[3], k + 2);
    }
    vu64 columns = splat_u64(0xFEDCBA9876543210U);
    for (uint32_t k = span; k-- > 1;) {
        const vu64 other = digits[k] << 2;
        const vu64 difference = (columns >> 4 * k ^ columns >> other) & 15;
        columns ^= difference << 4 * k ^ difference << other;
    }
    return columns;
}

/* For consecutive groups and a short span: each batch shuffles its rows once. */
SOURCE(permutation_by_rows)
{
    const size_t length = p->indices.row_length;
    for (size_t at = 0; at < count << p->group_shift; at += BATCH) {
        const uint64_t index = element_index(p, groups, at);
        const uint64_t first_row = index / length, skipped = index % length;
        /* The first row may start before the batch, and the last may end after it. */
        uint64_t rows[BATCH], integers[MAX_SWAPPED_SPAN + BATCH + MAX_SWAPPED_SPAN];
        for (size_t k = 0; k * length < skipped + BATCH; k += LANES64)
            store_u64((uint8_t *)(rows + k), shuffle_rows(p, iota_u64() + (first_row + k)));
        for (size_t k = 0; k * length < skipped + BATCH; k++) {
            for (size_t column = 0; column < length; column += LANES64) {
                const vu64 value = splat_u64(rows[k]) >> ((iota_u64() + column) << 2) & 15;
                store_u64((uint8_t *)(integers + k * length + column), value + p->base);
            }
        }
        store_integers(p, integers + skipped, at, out);
    }
}

SOURCE(permutation_by_elements)
{
    const struct shuffle *grid = &p->indices.shuffle;
    struct shuffling batch;
    memset(batch.keys, 0, sizeof batch.keys);
    for (size_t vector = 0; vector < INTEGER_VECTORS; vector++)
        batch.row_starts[vector] = splat_u64(NO_ROW);
    ONE_COPY
    for (size_t at = 0; at < count << p->group_shift; at += BATCH) {
        uint64_t integers[BATCH];
        shuffle_place(p, groups, at, &batch);
        if (grid->passes > 0)
            shuffle_passes(grid, &batch);
        else
            shuffle_swaps(grid->rest, &batch);
        for (size_t k = 0; k < BATCH; k += LANES64) {
            const vu64 line_start = load_widened(batch.lines + 4 * k) << grid->width_bits;
            store_u64((uint8_t *)(integers + k),
                      line_start + load_widened(batch.files + 4 * k) + p->base);
        }
        store_integers(p, integers, at, out);
    }
}

SOURCE(permutation)
{
    if (LANES > 1 && !groups.low && p->indices.shuffle.passes == 0 && p->indices.row_length > 1)
        permutation_by_rows(p, groups, count, out);
    else
        permutation_by_elements(p, groups, count, out);
}
