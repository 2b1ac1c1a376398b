/* Rows drawn by weight without replacement, in two phases.
 *
 * First a row takes independent draws and skips the repeats, which is all that most rows need.
 * After MAX_REPEATS repeats in succession, too little weight is left for skipping, and the unpicked
 * choices run a race: each gets an exponential time divided by its weight, and they follow in the
 * order of their times. In both phases a pick is in proportion to the remaining weights. */
#pragma once

#include "kernels/generators/philox/indices/weighted.h"

#define ROW_DRAW_VECTORS (LANES == 1 ? 1 : 16 / LANES64)
#define ROW_DRAWS (ROW_DRAW_VECTORS * LANES64) /* computed together */
#define RACE_BLOCKS 0x10000U                   /* a race's first block, past any row's draws */
#define RUNNER_BITS ((uint64_t)MAX_DISTINCT_CHOICES - 1)

struct distinct_row {
    uint64_t start;         /* the index of its first element */
    uint64_t first, second; /* its block, from which its counters are made */
    unsigned draws, repeats, picks, last_draw;
    uint64_t drawn[ROW_DRAWS];
    uint32_t taken[MAX_DISTINCT_CHOICES / 32]; /* a bit for each pick of the first phase */
};

/* What a CPU keeps of a row. A GPU's thread has too little memory, and computes the times again. */
struct distinct_memory {
    unsigned known, runners; /* the lengths of `picks` and `times` */
    uint16_t picks[MAX_DISTINCT_CHOICES];
    uint64_t times[MAX_DISTINCT_CHOICES]; /* a heap, with the least first */
};

LANE_FN void distinct_enter_row(const struct program *p, uint64_t index, struct distinct_row *row)
{
    const uint64_t number = index / p->indices.row_length;
    vu64 first = splat_u64(number), second = splat_u64(p->stream);
    philox_block64(p, &first, &second);
    row->start = number * p->indices.row_length;
    row->first = lane_of_u64(first, 0);
    row->second = lane_of_u64(second, 0);
    row->draws = row->repeats = row->picks = row->last_draw = 0;
    UNROLL
    for (size_t k = 0; k < MAX_DISTINCT_CHOICES / 32; k++)
        row->taken[k] = 0;
}

LANE_FN bool distinct_is_taken(const struct distinct_row *row, unsigned choice)
{
    return (row->taken[choice / 32] >> choice % 32) & 1;
}

/* Takes the row's next draw. There is no branch on a repeat, which would be unpredictable. */
LANE_FN void distinct_draw(const struct program *p, struct distinct_row *row)
{
    if (row->draws % ROW_DRAWS == 0) {
        vu64 first[ROW_DRAW_VECTORS], second[ROW_DRAW_VECTORS];
        for (size_t k = 0; k < ROW_DRAW_VECTORS; k++) {
            first[k] = (iota_u64() + (row->draws + k * LANES64)) ^ row->first;
            second[k] = splat_u64(row->second);
        }
        weighted_picks(p, first, second, ROW_DRAW_VECTORS);
        memcpy(row->drawn, first, sizeof row->drawn);
    }
    const unsigned choice = (unsigned)row->drawn[row->draws++ % ROW_DRAWS];
    const unsigned is_repeat = distinct_is_taken(row, choice);
    row->taken[choice / 32] |= 1U << choice % 32;
    row->repeats = (row->repeats + 1) * is_repeat;
    row->picks += 1 - is_repeat;
    row->last_draw = choice;
}

/* The times of the choices from `from` on, as sort keys whose low bits are the choice. A key holds
 * ln(time) + 64, which is positive and cannot overflow however small the weight. */
LANE_FN vu64 race_times(const struct program *p, const struct distinct_row *row, unsigned from)
{
    const struct weighted *table = &p->indices.weighted;
    const vu64 choice = iota_u64() + from;
    vu64 first = (choice + RACE_BLOCKS) ^ row->first, second = splat_u64(row->second);
    philox_block64(p, &first, &second);
    const vf64 exponential = 0.5 * minus_2_log_f64(open_unit_f64(first));
    vf64 depth;
    if (table->has_depths)
        depth = f64_from_u64(look_up_u64(table->slots, choice) & UINT32_MAX) * DEPTH_UNIT;
    else
        depth = -0.5 * minus_2_log_f64(f64_from_u64(choice + 1)) * table->exponent;
    const vf64 time = affine_f64(minus_2_log_f64(exponential), -0.5, 64) + depth;
    return (bits_f64(time) & ~RUNNER_BITS) | choice;
}

/* Moves a time down the heap from `place` to where it belongs. */
LANE_FN void race_sink(struct distinct_memory *memory, unsigned place, uint64_t time)
{
    uint64_t *times = memory->times;
    for (unsigned child = 2 * place + 1; child < memory->runners; child = 2 * place + 1) {
        if (child + 1 < memory->runners)
            child += times[child + 1] < times[child];
        if (time < times[child])
            break;
        times[place] = times[child];
        place = child;
    }
    times[place] = time;
}

LANE_FN void race_start(const struct program *p, const struct distinct_row *row,
                        struct distinct_memory *memory)
{
    const unsigned choices = p->indices.weighted.choices;
    for (unsigned from = 0; from < choices; from += LANES64)
        store_u64((uint8_t *)(memory->times + from), race_times(p, row, from));
    unsigned runners = 0;
    for (unsigned choice = 0; choice < choices; choice++) {
        memory->times[runners] = memory->times[choice];
        runners += !distinct_is_taken(row, choice);
    }
    memory->runners = runners;
    for (unsigned place = runners / 2; place > 0; place--)
        race_sink(memory, place - 1, memory->times[place - 1]);
}

LANE_FN unsigned distinct_pick_kept(const struct program *p, struct distinct_row *row,
                                    struct distinct_memory *memory, unsigned column)
{
    while (memory->known <= column && row->repeats < MAX_REPEATS) {
        distinct_draw(p, row);
        memory->picks[memory->known] = (uint16_t)row->last_draw; /* a repeat is overwritten */
        memory->known = row->picks;
    }
    while (memory->known <= column) {
        if (memory->known == row->picks)
            race_start(p, row, memory);
        /* row_length <= choices, so an unpicked choice always remains. */
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
        memory->picks[memory->known++] = (uint16_t)(memory->times[0] & RUNNER_BITS);
        memory->runners--;
        race_sink(memory, 0, memory->times[memory->runners]);
    }
    return memory->picks[column];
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
LANE_FN unsigned race_select(const struct program *p, const struct distinct_row *row,
                             unsigned ahead)
{
    uint64_t low = 0, high = UINT64_MAX, pivot = UINT64_MAX;
    for (;;) {
        uint64_t earlier = 0, later = 0;
        unsigned below = 0;
        ONE_COPY
        for (unsigned choice = 0; choice < p->indices.weighted.choices; choice++) {
            if (distinct_is_taken(row, choice))
                continue;
            const uint64_t time = lane_of_u64(race_times(p, row, choice), 0);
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

/* A row's columns must be asked for in ascending order. */
LANE_FN unsigned distinct_pick_alone(const struct program *p, struct distinct_row *row,
                                     unsigned column)
{
    while (row->picks <= column && row->repeats < MAX_REPEATS)
        distinct_draw(p, row);
    return column < row->picks ? row->last_draw : race_select(p, row, column - row->picks);
}

SOURCE(distinct_indices)
{
    const bool is_alone = BATCH == 1 && count == 1; /* as in a CUDA thread */
    const size_t within_group = ((size_t)1 << p->group_shift) - 1;
    struct distinct_row row = {NO_ROW, 0, 0, 0, 0, 0, 0, {0}, {0}};
    struct distinct_memory memory;
    memory.known = memory.runners = 0;
    ONE_COPY
    for (size_t at = 0; at < count << p->group_shift; at += BATCH) {
        uint64_t integers[BATCH];
        for (size_t k = 0; k < BATCH; k++) {
            const uint64_t group = group_number(groups, (at + k) >> p->group_shift);
            const uint64_t index = group << p->group_shift | ((at + k) & within_group);
            if (index - row.start >= p->indices.row_length) {
                distinct_enter_row(p, index, &row);
                memory.known = 0;
            }
            const unsigned column = (unsigned)(index - row.start);
            if (is_alone)
                integers[k] = distinct_pick_alone(p, &row, column);
            else
                integers[k] = distinct_pick_kept(p, &row, &memory, column);
        }
        store_integers(p, integers, at, out);
    }
}
