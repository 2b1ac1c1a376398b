/* Inside the CPU's encoder: what a thread works with while it makes a range of the output. */
#pragma once

#include <stdalign.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/overlay/overlay.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/quant/regions.h"

#define HELD_VALUES 4096
#define HELD_BLOCKS 256
#define PASS_VALUES 3072 /* of a second pass, at a time: whole batches on every target */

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

/* measure.c: the place in `values` for the source's elements, in their own dtype. */
uint8_t *source_buffer(struct encoder *encoder);
/* Turns `count` elements there into float32, at the start of `values`. */
void widen_source(struct encoder *encoder, uint32_t count);
/* Fills `values` with `count` of the values in `views`, from the `first`th, as float32. */
void load_values(struct encoder *encoder, uint32_t first, uint32_t count);

/* The block that holds the value at a position of packed blocks. */
static inline uint32_t block_at(struct packed_blocks blocks, uint32_t position)
{
    const uint32_t row_values = blocks.across * blocks.width;
    return position / row_values / blocks.height * blocks.across +
           position % row_values / blocks.width;
}

/* `values` holds `count` values of packed blocks, from the `first`th. Gives the runs at its start
 * that come from consecutive blocks, and sets *block to the first of those blocks. */
struct runs next_runs(struct packed_blocks blocks, float *values, uint32_t first, uint32_t count,
                      uint32_t *block);

/* Fills `maxima` for a region of at most HELD_BLOCKS. */
void measure_region(struct encoder *encoder, const struct block_region *region);
/* The same through the plan's cache. */
void recall_region(struct encoder *encoder, const struct block_region *region);
/* The same for a region of at most HELD_VALUES, which it leaves in `values`. */
void load_region(struct encoder *encoder, const struct block_region *region);

/* Raises each block's entry in `maxima` by the region's values from `first` to `end`. */
typedef void scanner(struct encoder *encoder, const struct block_region *region, uint32_t first,
                     uint32_t end, float *maxima);

/* screen.c: a scanner that leaves out most values, none of them above screened_bound. */
scanner scan_screened;
bool can_screen(const struct plan *plan, const struct block_region *region);
double screened_bound(const struct plan *plan, const struct block_region *region);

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
