/* Finds the greatest magnitudes in large blocks of normals, with few of the normals computed.
 *
 * Box and Muller's method turns two random words into two values. Neither is greater than the
 * radius, and the radius falls as the first word rises. So only the groups with such a word below a
 * limit need to be transformed, provided that one of their values reaches that limit's radius. */
#include <math.h>

#include "kernels/cpu/quant/encoder.h"

#define GROUP_VALUES 4
#define LEAST_BLOCK_VALUES 2048
#define LEAST_BLOCK_COLUMNS 128 /* a narrower block's row would leave most of a batch unused */
/* How many of a block's pairs pass on average. In over 99% of blocks, one reaches the radius. */
#define PAIRS_PER_BLOCK 12
/* Far more than the errors of the transform's logarithm, root, sine and cosine. */
#define RADIUS_MARGIN 1.001

#define HELD_GROUPS 192 /* a multiple of every batch */

/* Groups that have passed the screen. */
struct candidates {
    size_t count;
    uint32_t low[HELD_GROUPS], high[HELD_GROUPS];
    uint32_t blocks[HELD_GROUPS];
};

bool can_screen(const struct plan *plan, const struct block_region *region)
{
    const struct program *program = &plan->program;
    const bool is_centred_normal = program->draw == DRAW_NORMAL32 && program->shift.f32 == 0 &&
                                   !program->adjust && !plan->overlay.is_used;
    const bool has_whole_groups =
        plan->quant.columns % GROUP_VALUES == 0 && plan->quant.block_columns % GROUP_VALUES == 0;
    return is_centred_normal && has_whole_groups && region->columns.size >= LEAST_BLOCK_COLUMNS &&
           block_values(region) >= LEAST_BLOCK_VALUES;
}

static uint32_t word_limit(const struct block_region *region)
{
    return UINT32_MAX / (block_values(region) / 2) * PAIRS_PER_BLOCK;
}

/* Rounding to the source's dtype cannot carry a value past a greater value of that dtype. */
double screened_bound(const struct plan *plan, const struct block_region *region)
{
    const double radius = sqrt(-2 * log(word_limit(region) * 0x1p-32));
    return plan->program.scale.f32 * radius * RADIUS_MARGIN;
}

/* Raises the maxima of the candidates' blocks by their values, and leaves no candidates. */
static void flush(struct encoder *encoder, struct candidates *candidates, float *maxima)
{
    const struct stages *stages = encoder->stages;
    const struct program *program = &encoder->plan->program;
    const struct groups groups = {.low = candidates->low, .high = candidates->high};
    const size_t padded = divide_up(candidates->count, stages->batch) * stages->batch;
    uint8_t *drawn = (uint8_t *)encoder->values;
    stages->fused[DRAW_NORMAL32](program, &groups, padded, drawn);
    if (program->store != STORE_NONE)
        stages->stores[program->store](program, drawn, padded, source_buffer(encoder));
    widen_source(encoder, (uint32_t)(GROUP_VALUES * candidates->count));
    for (size_t k = 0; k < GROUP_VALUES * candidates->count; k++) {
        const float magnitude = fabsf(encoder->values[k]);
        float *maximum = &maxima[candidates->blocks[k / GROUP_VALUES]];
        *maximum = magnitude > *maximum ? magnitude : *maximum;
    }
    candidates->count = 0;
}

void scan_screened(struct encoder *encoder, const struct block_region *region, uint32_t first,
                   uint32_t end, float *maxima)
{
    const struct source_views *views = &encoder->views;
    struct candidates candidates = {0};
    view_whole_blocks(encoder->plan, region, &encoder->views);
    while (first < end) {
        uint64_t run = 0;
        const uint64_t group =
            view_index(&views->program, views->first + first, &run) / GROUP_VALUES;
        const uint64_t to_carry = ((uint64_t)1 << 32) - (uint32_t)group;
        const size_t count =
            min_u64(min_u64(run, end - first) / GROUP_VALUES, min_u64(to_carry, SCREENED_GROUPS));
        uint32_t passed[SCREENED_GROUPS];
        const size_t passes = encoder->stages->quant->screen(&encoder->plan->program, group, count,
                                                             word_limit(region), passed);
        for (size_t k = 0; k < passes; k++) {
            candidates.low[candidates.count] = (uint32_t)group + passed[k];
            candidates.high[candidates.count] = (uint32_t)(group >> 32);
            candidates.blocks[candidates.count] =
                block_at(whole_blocks(region), first + GROUP_VALUES * passed[k]);
            if (++candidates.count == HELD_GROUPS)
                flush(encoder, &candidates, maxima);
        }
        first += (uint32_t)(GROUP_VALUES * count);
    }
    flush(encoder, &candidates, maxima);
}
