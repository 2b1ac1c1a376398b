/* Inside the CPU's encoder: what a thread works with while it makes a range of the output. */
#pragma once

#include <stdalign.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/overlay/overlay.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/quant/regions.h"

#define HELD_VALUES 4096
#define HELD_BLOCKS 256

/* From position `first` on, the views hold packed blocks. */
struct source_views {
    struct view program, row_major;
    uint64_t first;
};

struct encoder {
    const struct stages *stages;
    const struct plan *plan;
    uint8_t *out;
    uint32_t process; /* the process's id, if the plan has a cache */
    struct source_views views;
    alignas(64) float values[HELD_VALUES + SPARE_LANES];
    float maxima[HELD_BLOCKS + SPARE_LANES];
    float scale_bits[HELD_BLOCKS + SPARE_LANES];
    float operands[HELD_BLOCKS + SPARE_LANES];
    float units[HELD_BLOCKS + SPARE_LANES];
};

/* source.c: views of every value of a region's blocks. */
void view_whole_blocks(const struct plan *plan, const struct block_region *region,
                       struct source_views *views);
/* Views of only the values that go into the region's outputs. Not for scales. */
void view_wanted_values(const struct plan *plan, const struct block_region *region,
                        struct source_views *views);

/* measure.c: fills `values` with `count` of the values in `views`, from the `first`th, as float32.
 */
void load_values(struct encoder *encoder, uint32_t first, uint32_t count);

/* `values` holds `count` values of packed blocks, from the `first`th. Gives the runs at its start
 * that come from consecutive blocks, and sets *block to the first of those blocks. */
struct runs next_runs(struct packed_blocks blocks, float *values, uint32_t first, uint32_t count,
                      uint32_t *block);

/* Fills `maxima` for a region of at most HELD_BLOCKS. If the region has at most HELD_VALUES
 * values, they are left in `values`. */
void measure_region(struct encoder *encoder, const struct block_region *region);
/* The same through the plan's cache, leaving no values. */
void recall_region(struct encoder *encoder, const struct block_region *region);

/* cache.c: gives each of a region's blocks its key, in row-major order. */
void cache_keys(const struct maxima_cache *cache, const struct block_region *region,
                uint64_t *keys);

enum lookup {
    LOOKUP_FOUND,   /* *maximum is set */
    LOOKUP_CLAIMED, /* measure the block, and publish its maximum before waiting for another */
    LOOKUP_BUSY,    /* another thread is measuring this block, or one with the same slot */
};

/* `process` is the caller's process id. */
enum lookup cache_look_up(struct maxima_cache *cache, uint64_t key, uint32_t process,
                          float *maximum);
void cache_publish(struct maxima_cache *cache, uint64_t key, float maximum);
