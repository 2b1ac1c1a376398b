/* What a thread of any kernel is written with: the shared stages on a tile of one group, which
 * stays in registers.
 *
 * The kernels are also valid C, so that the tests can run their very bodies on the host. */
#pragma once

#include "kernels/lanes/scalar.h"

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pack.h"
#include "kernels/generators/stages.h"

/* `least_blocks` thread blocks must fit on an SM; 0 leaves that to ptxas. */
#define KERNEL(name, most_threads, least_blocks, body)                                             \
    static __global__ __launch_bounds__(most_threads, least_blocks) void name(                     \
        const __grid_constant__ struct launch launch)                                              \
    {                                                                                              \
        body;                                                                                      \
    }

#define MAX_HELD_GROUPS (STRIP_VALUES / 4)
#define THREAD_NUMBER (blockIdx.x * blockDim.x + threadIdx.x)

#define EACH_POINT(walker, box)                                                                    \
    NO_UNROLL                                                                                      \
    for (struct walker walker = walk_start(box, THREAD_NUMBER); is_walking(box, walker);           \
         (walker) = walk_on(box, walker))

struct __attribute__((aligned(16))) vector {
    uint64_t low, high;
};

/* A group after its store: 4, 8, 16 or 32 bytes. */
struct stored {
    struct vector first, second;
};

LANE_FN uint32_t min_u32(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

LANE_FN struct vector vector_of(const uint8_t *bytes)
{
    struct vector vector = {load_u64(bytes), load_u64(bytes + 8)};
    return vector;
}

LANE_FN struct vector vector_of_words(const uint32_t words[4])
{
    return vector_of((const uint8_t *)words);
}

/* A vector's bytes from `offset` to the next multiple of 8. */
LANE_FN uint64_t bytes_from(struct vector vector, uint32_t offset)
{
    return (offset < 8 ? vector.low : vector.high) >> 8 * (offset % 8);
}

/* `bytes` is 1, 2, 4 or 8, and `out` is aligned to it. */
LANE_FN void store_aligned(uint8_t *out, uint64_t bits, uint32_t bytes)
{
    if (bytes == 1)
        *out = (uint8_t)bits;
    if (bytes == 2)
        *(uint16_t *)out = (uint16_t)bits;
    if (bytes == 4)
        *(uint32_t *)out = (uint32_t)bits;
    if (bytes == 8)
        *(uint64_t *)out = bits;
}

/* Replaces the low (0) or high (1) four bits. No other thread of the launch may have the byte. */
LANE_FN void store_half_byte(uint8_t *out, uint32_t half, uint32_t bits)
{
    *out = (uint8_t)((*out & (0xf0U >> 4 * half)) | (bits & 0xfU) << 4 * half);
}

/* `draw` is a constant wherever these are inlined, so one case remains. */
LANE_FN void run_source(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    const struct groups groups = {.first = group};
#define SOURCE_CASE(id, source, ...)                                                               \
    if (draw == (id))                                                                              \
        source(p, groups, 1, tile);
    SOURCE_DRAWS(SOURCE_CASE)
}

/* The two halves of a draw, which a kernel may run apart. */
LANE_FN void start_draw(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    run_source(draw, p, group, tile);
#define FEEDING_CASE(id, transform, values, use, from)                                             \
    if (draw == (id))                                                                              \
        run_source(from, p, group, tile);
    TRANSFORM_DRAWS(FEEDING_CASE)
}

LANE_FN void finish_draw(enum draw draw, const struct program *p, uint8_t *tile)
{
#define TRANSFORM_CASE(id, transform, ...)                                                         \
    if (draw == (id))                                                                              \
        transform(p, tile, 1, tile);
    TRANSFORM_DRAWS(TRANSFORM_CASE)
}

LANE_FN void run_draw(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    start_draw(draw, p, group, tile);
    finish_draw(draw, p, tile);
}

/* The float32 values of several groups, from group `high | low`, with no carry among them. All the
 * words come first: a square root branches, and after each branch ptxas loads the keys again. */
LANE_FN void draw_floats(enum draw draw, bool clamps, const struct program *p, uint64_t high,
                         uint32_t low, size_t groups, float *values)
{
    uint8_t tiles[MAX_HELD_GROUPS][GROUP_BYTES];
    UNROLL
    for (uint32_t g = 0; g < groups; g++)
        start_draw(draw, p, high | (low + g), tiles[g]);
    UNROLL
    for (size_t g = 0; g < groups; g++) {
        finish_draw(draw, p, tiles[g]);
        UNROLL
        for (size_t k = 0; k < 4; k++) {
            const uint8_t *value = tiles[g] + 4 * k;
            values[4 * g + k] = clamps ? load_clamped_f32(p, value) : load_f32(value);
        }
    }
}

/* Adjusts and stores a draw's tile. Every thread takes the same branches here. */
LANE_FN struct stored run_store(enum values values, const struct program *p, uint8_t *tile)
{
    if (values == VALUES_F32 && p->adjust)
        adjust_f32(p, tile, 1, tile);
    if (values == VALUES_F64 && p->adjust)
        adjust_f64(p, tile, 1, tile);
#define STORE_CASE(id, stage, taken, bytes)                                                        \
    if (values == (taken) && p->store == (id)) {                                                   \
        uint8_t out[2 * GROUP_BYTES] = {0};                                                        \
        stage(p, tile, 1, out);                                                                    \
        struct stored stored = {vector_of(out), vector_of(out + GROUP_BYTES)};                     \
        return stored;                                                                             \
    }
    STORES(STORE_CASE)
    struct stored as_drawn = {vector_of(tile), {0, 0}};
    return as_drawn;
}
