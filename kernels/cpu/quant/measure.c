/* Finds the greatest magnitude in each block of a region, on the CPU. */
#include <string.h>
#include <time.h>

#include "kernels/cpu/quant/encoder.h"

/* A thread claims blocks of about this many values at a time, and leaves the next to others. */
#define CLAIMED_VALUES ((uint32_t)1 << 17)
#define WAIT_NS 20000

uint8_t *source_buffer(struct encoder *encoder)
{
    const bool is_narrow = encoder->plan->quant.source != FROM_FLOAT32;
    return (uint8_t *)encoder->values + (is_narrow ? sizeof encoder->values / 2 : 0);
}

void widen_source(struct encoder *encoder, uint32_t count)
{
    const enum source_type source = encoder->plan->quant.source;
    if (source != FROM_FLOAT32)
        encoder->stages->quant->widen(source, source_buffer(encoder), count, encoder->values);
}

void load_values(struct encoder *encoder, uint32_t first, uint32_t count)
{
    const struct source_views *views = &encoder->views;
    const struct selection selection = {.program = &views->program, .row_major = &views->row_major};
    make_values(encoder->stages, encoder->plan, selection, views->first + first, count,
                source_buffer(encoder));
    widen_source(encoder, count);
}

struct runs next_runs(struct packed_blocks blocks, float *values, uint32_t first, uint32_t count,
                      uint32_t *block)
{
    const uint32_t row_values = blocks.across * blocks.width;
    const uint32_t column = first % row_values, passed = column % blocks.width;
    *block = block_at(blocks, first);
    if (passed > 0 || count < blocks.width)
        return (struct runs){
            .values = values, .count = 1, .width = min_u64(count, blocks.width - passed)};
    if (blocks.height > 1) /* the next row goes back to the first block */
        count = (uint32_t)min_u64(count, row_values - column);
    return (struct runs){.values = values, .count = count / blocks.width, .width = blocks.width};
}

static void scan_all(struct encoder *encoder, const struct block_region *region, uint32_t first,
                     uint32_t end, float *maxima)
{
    const struct packed_blocks blocks = whole_blocks(region);
    view_whole_blocks(encoder->plan, region, &encoder->views);
    for (; first < end; first += HELD_VALUES) {
        const uint32_t count = (uint32_t)min_u64(HELD_VALUES, end - first);
        load_values(encoder, first, count);
        for (uint32_t at = 0, block = 0; at < count;) {
            const struct runs runs =
                next_runs(blocks, encoder->values + at, first + at, count - at, &block);
            encoder->stages->quant->raise_maxima(runs, maxima + block);
            at += (uint32_t)(runs.count * runs.width);
        }
    }
}

void load_region(struct encoder *encoder, const struct block_region *region)
{
    const struct packed_blocks blocks = whole_blocks(region);
    memset(encoder->maxima, 0, block_count(blocks) * sizeof(float));
    scan_all(encoder, region, 0, value_count(blocks), encoder->maxima);
}

/* Whether each block's values are contiguous among the region's packed blocks. */
static bool blocks_are_consecutive(const struct block_region *region)
{
    return region->rows.size == 1 || region->columns.blocks == 1;
}

/* Scans `count` blocks from the `first`th. Unless blocks_are_consecutive, they are in one band, or
 * are the whole region. */
static void scan_blocks(struct encoder *encoder, const struct block_region *region, uint32_t first,
                        uint32_t count, scanner *scan)
{
    const uint32_t size = block_values(region);
    if (blocks_are_consecutive(region) || count == block_count(whole_blocks(region))) {
        scan(encoder, region, first * size, (first + count) * size, encoder->maxima);
        return;
    }
    const uint32_t across = (uint32_t)region->columns.blocks, band = first / across;
    struct block_region narrowed = *region;
    narrowed.columns.first_block += first % across * region->columns.block_step;
    narrowed.columns.blocks = count;
    const uint32_t before = band * count; /* blocks of the narrowed region */
    scan(encoder, &narrowed, before * size, (before + count) * size,
         encoder->maxima + (first - before));
}

static void measure_blocks(struct encoder *encoder, const struct block_region *region,
                           uint32_t first, uint32_t count)
{
    memset(encoder->maxima + first, 0, count * sizeof(float));
    if (!can_screen(encoder->plan, region)) {
        scan_blocks(encoder, region, first, count, scan_all);
        return;
    }
    scan_blocks(encoder, region, first, count, scan_screened);
    const double bound = screened_bound(encoder->plan, region);
    for (uint32_t block = first; block < first + count; block++)
        if (encoder->maxima[block] < bound)
            scan_blocks(encoder, region, block, 1, scan_all);
}

void measure_region(struct encoder *encoder, const struct block_region *region)
{
    measure_blocks(encoder, region, 0, block_count(whole_blocks(region)));
}

/* How many blocks from this one can be claimed together. */
static uint32_t claim_limit(const struct block_region *region, uint32_t first)
{
    const uint32_t across = (uint32_t)region->columns.blocks;
    const uint32_t left = blocks_are_consecutive(region) ? block_count(whole_blocks(region)) - first
                                                         : across - first % across;
    return (uint32_t)min_u64(left, divide_up(CLAIMED_VALUES, block_values(region)));
}

/* A region's blocks, on their way through the cache. */
struct recall {
    uint32_t count;
    uint64_t keys[HELD_BLOCKS];
    bool known[HELD_BLOCKS];
};

/* Looks up a block that is not yet known, and says whether the caller must now measure it. */
static bool claim(struct encoder *encoder, struct recall *recall, uint32_t block)
{
    if (recall->known[block])
        return false;
    const enum lookup result = cache_look_up(encoder->plan->quant.cache, recall->keys[block],
                                             encoder->process, &encoder->maxima[block]);
    recall->known[block] = result != LOOKUP_BUSY;
    return result == LOOKUP_CLAIMED;
}

/* One pass over the blocks, which skips those that other threads are measuring. */
static void recall_or_measure(struct encoder *encoder, const struct block_region *region,
                              struct recall *recall)
{
    for (uint32_t first = 0; first < recall->count; first++) {
        if (!claim(encoder, recall, first))
            continue;
        const uint32_t limit = claim_limit(region, first);
        uint32_t count = 1;
        while (count < limit && claim(encoder, recall, first + count))
            count++;
        measure_blocks(encoder, region, first, count);
        for (uint32_t block = first; block < first + count; block++)
            cache_publish(encoder->plan->quant.cache, recall->keys[block], encoder->maxima[block]);
    }
}

void recall_region(struct encoder *encoder, const struct block_region *region)
{
    struct recall recall = {.count = block_count(whole_blocks(region))};
    cache_keys(encoder->plan->quant.cache, region, recall.keys);
    recall_or_measure(encoder, region, &recall);
    while (memchr(recall.known, false, recall.count)) {
        nanosleep(&(struct timespec){.tv_nsec = WAIT_NS}, NULL);
        recall_or_measure(encoder, region, &recall);
    }
}
