/* Finds the greatest magnitude in each block of a patch, on the CPU. */
#include <string.h>
#include <time.h>

#include "kernels/cpu/overlay/cpu.h"
#include "kernels/quant/cache.h"
#include "kernels/quant/encoder.h"

/* A thread claims blocks of about this many values at a time, and leaves the next to others. */
#define CLAIMED_VALUES ((uint32_t)1 << 17)
#define WAIT_NS 20000

void load_values(struct encoder *encoder, uint32_t first, uint32_t count)
{
    const enum source_type source = encoder->plan->encoding.source;
    uint8_t *raw = (uint8_t *)encoder->values;
    if (source != FROM_FLOAT32)
        raw += sizeof encoder->values / 2;
    make_values(encoder->stages, encoder->plan, selection_of(&encoder->views),
                encoder->views.first + first, count, raw);
    if (source != FROM_FLOAT32)
        encoder->stages->encoding->widen(source, raw, count, encoder->values);
}

struct runs next_runs(struct packed_blocks blocks, float *values, uint32_t first, uint32_t count,
                      uint32_t *block)
{
    const uint32_t row_values = blocks.across * blocks.width;
    const uint32_t column = first % row_values, passed = column % blocks.width;
    *block = first / row_values / blocks.height * blocks.across + column / blocks.width;
    if (passed > 0 || count < blocks.width)
        return (struct runs){
            .values = values, .count = 1, .width = min_u64(count, blocks.width - passed)};
    if (blocks.height > 1) /* the next row goes back to the first block */
        count = (uint32_t)min_u64(count, row_values - column);
    return (struct runs){.values = values, .count = count / blocks.width, .width = blocks.width};
}

/* Raises `maxima`, which has one for each of the patch's blocks, by its values up to `end`. */
static void scan(struct encoder *encoder, const struct patch *patch, uint32_t first, uint32_t end,
                 float *maxima)
{
    const struct packed_blocks blocks = whole_blocks(patch);
    view_whole_blocks(encoder->plan, patch, &encoder->views);
    for (; first < end; first += HELD_VALUES) {
        const uint32_t count = (uint32_t)min_u64(HELD_VALUES, end - first);
        load_values(encoder, first, count);
        for (uint32_t at = 0, block = 0; at < count;) {
            const struct runs runs =
                next_runs(blocks, encoder->values + at, first + at, count - at, &block);
            encoder->stages->encoding->raise_maxima(runs, maxima + block);
            at += (uint32_t)(runs.count * runs.width);
        }
    }
}

void measure_patch(struct encoder *encoder, const struct patch *patch)
{
    const struct packed_blocks blocks = whole_blocks(patch);
    memset(encoder->maxima, 0, block_count(blocks) * sizeof(float));
    scan(encoder, patch, 0, value_count(blocks), encoder->maxima);
}

/* Whether blocks that follow each other in the patch's order have values that do. */
static bool blocks_are_consecutive(const struct patch *patch)
{
    return patch->rows.size == 1 || patch->columns.blocks == 1;
}

/* Unless blocks_are_consecutive, these lie in one band. */
static void measure_blocks(struct encoder *encoder, const struct patch *patch, uint32_t first,
                           uint32_t count)
{
    const uint32_t size = block_values(patch);
    memset(encoder->maxima + first, 0, count * sizeof(float));
    if (blocks_are_consecutive(patch)) {
        scan(encoder, patch, first * size, (first + count) * size, encoder->maxima);
        return;
    }
    const uint32_t across = (uint32_t)patch->columns.blocks, band = first / across;
    struct patch narrowed = *patch;
    narrowed.columns.first_block += first % across * patch->columns.block_step;
    narrowed.columns.blocks = count;
    const uint32_t before = band * count; /* blocks of the narrowed patch */
    scan(encoder, &narrowed, before * size, (before + count) * size,
         encoder->maxima + (first - before));
}

/* How many blocks from this one can be claimed together. */
static uint32_t claim_limit(const struct patch *patch, uint32_t first)
{
    const uint32_t across = (uint32_t)patch->columns.blocks;
    const uint32_t left = blocks_are_consecutive(patch) ? block_count(whole_blocks(patch)) - first
                                                        : across - first % across;
    return (uint32_t)min_u64(left, divide_up(CLAIMED_VALUES, block_values(patch)));
}

/* A patch's blocks, on their way through the cache. */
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
    const enum lookup result = cache_look_up(encoder->plan->encoding.cache, recall->keys[block],
                                             encoder->process, &encoder->maxima[block]);
    recall->known[block] = result != LOOKUP_BUSY;
    return result == LOOKUP_CLAIMED;
}

/* One pass over the blocks, which skips those that other threads are measuring. */
static void recall_or_measure(struct encoder *encoder, const struct patch *patch,
                              struct recall *recall)
{
    for (uint32_t first = 0; first < recall->count; first++) {
        if (!claim(encoder, recall, first))
            continue;
        const uint32_t limit = claim_limit(patch, first);
        uint32_t count = 1;
        while (count < limit && claim(encoder, recall, first + count))
            count++;
        measure_blocks(encoder, patch, first, count);
        for (uint32_t block = first; block < first + count; block++)
            cache_publish(encoder->plan->encoding.cache, recall->keys[block],
                          encoder->maxima[block]);
    }
}

void recall_patch(struct encoder *encoder, const struct patch *patch)
{
    struct recall recall = {.count = block_count(whole_blocks(patch))};
    cache_keys(encoder->plan->encoding.cache, patch, recall.keys);
    recall_or_measure(encoder, patch, &recall);
    while (memchr(recall.known, false, recall.count)) {
        nanosleep(&(struct timespec){.tv_nsec = WAIT_NS}, NULL);
        recall_or_measure(encoder, patch, &recall);
    }
}
