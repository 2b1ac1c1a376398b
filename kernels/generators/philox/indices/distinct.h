/* Distinct rows. A GPU's thread has too little memory to keep a row's picks or times, so it
 * computes them again. */
#pragma once

#include "kernels/generators/philox/indices/distinct_kept.h"

struct lone_row {
    struct distinct_row row;
    unsigned last_draw;
    uint32_t taken[MAX_DISTINCT_CHOICES / 32]; /* a bit for each pick of the first phase */
};

LANE_FN bool lone_is_taken(const struct lone_row *lone, unsigned choice)
{
    return (lone->taken[choice / 32] >> choice % 32) & 1;
}

LANE_FN void lone_draw(const struct program *p, struct lone_row *lone)
{
    vu64 choices, scratch;
    distinct_draws(p, &lone->row, &choices, &scratch, 1);
    const unsigned choice = (unsigned)lane_of_u64(choices, 0);
    const unsigned is_repeat = lone_is_taken(lone, choice);
    lone->taken[choice / 32] |= 1U << choice % 32;
    lone->row.repeats = (lone->row.repeats + 1) * is_repeat;
    lone->row.picks += 1 - is_repeat;
    lone->row.draws++;
    lone->last_draw = choice;
}

/* Picks either time by a hash, for a random pivot. A time of 0 means none. */
LANE_FN uint64_t race_either(uint64_t time, uint64_t other)
{
    const uint64_t odd = 0x9E3779B97F4A7C15U;
    return time * odd > other * odd ? time : other;
}

/* The choice that finishes after `ahead` others, by quickselect with nothing stored. Each round
 * counts the times below the pivot, and notes a candidate for the next pivot on each side. A round
 * rules out at least one choice, and 1,024 choices take about 12 rounds. */
LANE_FN unsigned race_select(const struct program *p, const struct lone_row *lone, unsigned ahead)
{
    uint64_t low = 0, high = UINT64_MAX, pivot = UINT64_MAX;
    for (;;) {
        uint64_t earlier = 0, later = 0;
        unsigned below = 0;
        ONE_COPY
        for (unsigned choice = 0; choice < p->indices.weighted.choices; choice++) {
            if (lone_is_taken(lone, choice))
                continue;
            vu64 times = splat_u64(choice), scratch;
            race_times(p, &lone->row, (uint8_t *)&times, (uint8_t *)&scratch, 1);
            const uint64_t time = lane_of_u64(times, 0);
            below += time < pivot;
            if (low < time && time < pivot)
                earlier = race_either(earlier, time);
            else if (pivot < time && time < high)
                later = race_either(later, time);
        }
        if (below == ahead)
            return (unsigned)(pivot & RUNNER_BITS);
        if (below > ahead) {
            high = pivot;
            pivot = earlier;
        } else {
            low = pivot;
            pivot = later;
        }
    }
}

/* A row's elements must be asked for in ascending order. */
LANE_FN unsigned lone_pick(const struct program *p, struct lone_row *lone, uint64_t index)
{
    struct distinct_row *row = &lone->row;
    if (index - row->start >= p->indices.row_length) {
        *row = distinct_row_at(p, index);
        UNROLL
        for (size_t k = 0; k < MAX_DISTINCT_CHOICES / 32; k++)
            lone->taken[k] = 0;
    }
    const unsigned column = (unsigned)(index - row->start);
    while (row->picks <= column && row->repeats < MAX_REPEATS)
        lone_draw(p, lone);
    return column < row->picks ? lone->last_draw : race_select(p, lone, column - row->picks);
}

SOURCE(distinct_lone)
{
    struct lone_row lone = {{NO_ROW, 0, 0, 0, 0, 0}, 0, {0}};
    ONE_COPY
    for (size_t at = 0; at < count << p->group_shift; at++) {
        const uint64_t integers[BATCH] = {lone_pick(p, &lone, element_index(p, groups, at))};
        store_integers(p, integers, at, out);
    }
}

SOURCE(distinct_indices)
{
    if (BATCH == 1 && count == 1) /* as in a CUDA thread */
        distinct_lone(p, groups, count, out);
    else
        distinct_kept(p, groups, count, out);
}
