/* Distinct rows on a CPU, which makes each row once for a tile and keeps its picks. */
#pragma once

#include "kernels/generators/philox/indices/distinct_row.h"
#include "kernels/generators/philox/indices/sort.h"

#if LANES > 1
#include "kernels/generators/philox/indices/distinct_batch.h"
#define FEW_DRAWS 16 /* computed together: enough for most short rows */
#else
#define FEW_DRAWS 1
#endif

struct kept_picks {
    uint8_t is_taken[MAX_DISTINCT_CHOICES];
    uint16_t choices[MAX_DISTINCT_CHOICES]; /* in order */
};

/* Takes draws until the row has `wanted` picks or its first phase ends. There is no branch on a
 * repeat, which would be unpredictable: the next draw overwrites it. */
LANE_FN void kept_skip_repeats(struct distinct_row *row, const uint8_t *drawn, size_t count,
                               size_t wanted, struct kept_picks *kept)
{
    size_t picks = row->picks, repeats = row->repeats;
    for (size_t k = 0; k < count && picks < wanted && repeats < MAX_REPEATS; k++) {
        uint64_t choice = 0;
        memcpy(&choice, drawn + 8 * k, sizeof choice);
        const size_t is_repeat = kept->is_taken[choice];
        kept->is_taken[choice] = 1;
        kept->choices[picks] = (uint16_t)choice;
        picks += 1 - is_repeat;
        repeats = (repeats + 1) & -is_repeat;
    }
    row->draws += (unsigned)count;
    row->picks = (unsigned)picks;
    row->repeats = (unsigned)repeats;
}

LANE_FN void kept_draw_few(const struct program *p, struct distinct_row *row, size_t count,
                           size_t wanted, struct kept_picks *kept)
{
    vu64 choices[FEW_DRAWS / LANES64], scratch[FEW_DRAWS / LANES64];
    distinct_draws(p, row, choices, scratch, count);
    kept_skip_repeats(row, (const uint8_t *)choices, count, wanted, kept);
}

/* Goes on with the first phase. A row takes whole batches if it is likely to use them up, and
 * starts with two draws if it needs no more picks than that. */
LANE_FN void kept_draw(const struct program *p, struct distinct_row *row, size_t wanted,
                       struct kept_picks *kept)
{
#if LANES > 1
    const size_t guess = 2 * (wanted - row->picks) + row->draws / 2;
    if (guess >= BATCH) {
        const size_t count = guess < MAX_DRAWS ? guess / BATCH * BATCH : MAX_DRAWS;
        uint64_t choices[MAX_DRAWS];
        batch_draws(p, row, count, choices);
        kept_skip_repeats(row, (const uint8_t *)choices, count, wanted, kept);
        return;
    }
#endif
    if (LANES > 1 && wanted <= 2 && row->draws == 0)
        kept_draw_few(p, row, 2, wanted, kept);
    else
        kept_draw_few(p, row, FEW_DRAWS, wanted, kept);
}

/* The second phase, up to `wanted` picks. */
LANE_FN void kept_race(const struct program *p, const struct distinct_row *row, size_t wanted,
                       struct kept_picks *kept)
{
    uint64_t times[MAX_DISTINCT_CHOICES + LANES64], scratch[MAX_DISTINCT_CHOICES];
    size_t runners = 0;
    for (size_t choice = 0; choice < p->indices.weighted.choices; choice++) {
        times[runners] = choice;
        runners += !kept->is_taken[choice];
    }
    store_u64((uint8_t *)(times + runners), splat_u64(0));
    race_times(p, row, (uint8_t *)times, (uint8_t *)scratch, runners);
    sort_least(times, scratch, runners, wanted - row->picks);
    for (size_t k = row->picks; k < wanted; k++)
        kept->choices[k] = (uint16_t)(times[k - row->picks] & RUNNER_BITS);
}

/* How many of a row's picks the tile needs, from its `at`th element until it leaves that row. */
LANE_FN size_t picks_wanted(const struct program *p, struct groups groups, size_t at,
                            size_t elements, uint64_t row_start)
{
    const size_t length = p->indices.row_length;
    size_t wanted = 0;
    if (!groups.low) {
        wanted = element_index(p, groups, elements) - row_start;
        return wanted < length ? wanted : length;
    }
    for (; at < elements; at++) {
        const uint64_t column = element_index(p, groups, at) - row_start;
        if (column >= length)
            break;
        wanted = column < wanted ? wanted : column + 1;
    }
    return wanted;
}

LANE_FN void kept_make_row(const struct program *p, struct distinct_row *row, size_t wanted,
                           struct kept_picks *kept)
{
    memset(kept->is_taken, 0, p->indices.weighted.choices);
    while (row->picks < wanted && row->repeats < MAX_REPEATS)
        kept_draw(p, row, wanted, kept);
    if (row->picks < wanted)
        kept_race(p, row, wanted, kept);
}

SOURCE(distinct_kept)
{
    const size_t length = p->indices.row_length, elements = count << p->group_shift;
    uint64_t row_start = NO_ROW;
    struct kept_picks kept;
    for (size_t at = 0; at < elements; at += BATCH) {
        uint64_t integers[BATCH];
        for (size_t k = 0; k < BATCH;) {
            const uint64_t index = element_index(p, groups, at + k);
            if (index - row_start >= length) {
                struct distinct_row row = distinct_row_at(p, index);
                row_start = row.start;
                kept_make_row(p, &row, picks_wanted(p, groups, at + k, elements, row_start), &kept);
            }
            const size_t column = index - row_start;
            size_t run = 1; /* of consecutive columns */
            if (!groups.low)
                run = length - column < BATCH - k ? length - column : BATCH - k;
            for (size_t e = 0; e < run; e++)
                integers[k++] = kept.choices[column + e];
        }
        store_integers(p, integers, at, out);
    }
}
