/* The CUDA kernels: the shared stages on a tile of one group, which stays in registers. A thread
 * writes 16 bytes at a time, and neighbouring threads neighbouring bytes.
 *
 * This file is also valid C, so that the tests can run these very bodies on the host. */
#include "kernels/lanes/scalar.h"

#include "kernels/cuda/kernels.h"
#include "kernels/math/stages.h"

#define EACH_THREAD_ITEM(item, count)                                                              \
    NO_UNROLL                                                                                      \
    for (uint64_t item = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; (item) < (count);        \
         (item) += (uint64_t)gridDim.x * blockDim.x)

struct __attribute__((aligned(16))) vector {
    uint64_t low, high;
};

/* A group after its store: 4, 8, 16 or 32 bytes. */
struct stored {
    struct vector first, second;
};

LANE_FN struct vector vector_of(const uint8_t *bytes)
{
    struct vector vector = {load_u64(bytes), load_u64(bytes + 8)};
    return vector;
}

/* `draw` is a constant wherever these are inlined, so one case remains. */
LANE_FN void run_source(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    const struct groups groups = {group, NULL, NULL};
#define SOURCE_CASE(id, source, values)                                                            \
    if (draw == (id))                                                                              \
        source(p, groups, 1, tile);
    SOURCE_DRAWS(SOURCE_CASE)
}

LANE_FN void run_draw(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    run_source(draw, p, group, tile);
#define TRANSFORM_CASE(id, transform, values, from)                                                \
    if (draw == (id)) {                                                                            \
        run_source(from, p, group, tile);                                                          \
        transform(p, tile, 1, tile);                                                               \
    }
    TRANSFORM_DRAWS(TRANSFORM_CASE)
}

/* Every thread takes the same branches here. */
LANE_FN struct stored run_stages(enum draw draw, enum values values, const struct program *p,
                                 uint64_t group)
{
    uint8_t tile[GROUP_BYTES];
    run_draw(draw, p, group, tile);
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

/* Shifts `bytes` (1, 2, 4 or 8) of a value into the top of a vector. */
LANE_FN struct vector shift_in(struct vector vector, uint64_t value, unsigned bytes)
{
    const unsigned bits = 8 * bytes;
    struct vector shifted = {vector.high, value};
    if (bytes < 8) {
        shifted.low = vector.low >> bits | vector.high << (64 - bits);
        shifted.high = vector.high >> bits | value << (64 - bits);
    }
    return shifted;
}

LANE_FN void fill_plain(enum draw draw, const struct launch *launch)
{
    EACH_THREAD_ITEM (item, launch->count) {
        uint8_t tile[GROUP_BYTES];
        run_draw(draw, &launch->program, launch->first + item, tile);
        ((struct vector *)launch->out)[item] = vector_of(tile);
    }
}

/* What most model weights are, so it has a loop without the choice of a store. */
LANE_FN void fill_bfloat16(enum draw draw, const struct launch *launch)
{
    EACH_THREAD_ITEM (item, launch->count) {
        uint8_t tile[2 * GROUP_BYTES], packed[GROUP_BYTES];
        run_draw(draw, &launch->program, launch->first + 2 * item, tile);
        run_draw(draw, &launch->program, launch->first + 2 * item + 1, tile + GROUP_BYTES);
        store_bfloat16(&launch->program, tile, 2, packed);
        ((struct vector *)launch->out)[item] = vector_of(packed);
    }
}

LANE_FN void fill_storing(enum draw draw, enum values values, const struct launch *launch)
{
    const struct program *p = &launch->program;
    if (draw == DRAW_NORMAL32 && p->store == STORE_BF16 && !p->adjust) {
        fill_bfloat16(draw, launch);
        return;
    }
    const bool widens = values == VALUES_U32 && p->group_bytes > GROUP_BYTES;
    const unsigned groups = p->group_bytes < GROUP_BYTES ? GROUP_BYTES / p->group_bytes : 1;
    struct vector *out = (struct vector *)launch->out;
    EACH_THREAD_ITEM (item, launch->count >> widens) {
        struct stored stored = {{0, 0}, {0, 0}};
        struct vector packed = {0, 0};
        NO_UNROLL
        for (unsigned k = 0; k < groups; k++) {
            stored = run_stages(draw, values, p, launch->first + item * groups + k);
            packed = groups == 4 ? shift_in(packed, stored.first.low, 4)
                                 : shift_in(packed, stored.first.low, 8);
        }
        out[item << widens] = groups > 1 ? packed : stored.first;
        if (widens)
            out[2 * item + 1] = stored.second;
    }
}

/* Writes the low `bytes` of a vector: at the end of the output, fewer than 16. */
LANE_FN void write_vector(uint8_t *out, struct vector vector, uint64_t bytes)
{
    if (bytes >= sizeof vector) {
        *(struct vector *)out = vector;
        return;
    }
    NO_UNROLL
    for (unsigned at = 0; at < bytes; at++)
        out[at] = (uint8_t)((at < 8 ? vector.low : vector.high) >> 8 * (at % 8));
}

/* Neighbouring elements often share a group, so the last one is kept. */
LANE_FN void fill_general(enum draw draw, enum values values, const struct launch *launch)
{
    const struct program *p = &launch->program;
    const unsigned size = p->element_bytes, per_vector = GROUP_BYTES / size;
    EACH_THREAD_ITEM (item, (launch->count + per_vector - 1) / per_vector) {
        struct stored stored = {{0, 0}, {0, 0}};
        struct vector packed = {0, 0};
        uint64_t index = 0, run = 0, held = 0;
        NO_UNROLL
        for (unsigned k = 0; k < per_vector; k++, run--, index += launch->view.axes[0].stride) {
            if (run == 0)
                index = view_index(&launch->view, launch->first + item * per_vector + k, &run);
            if (k == 0 || index >> p->group_shift != held) {
                held = index >> p->group_shift;
                stored = run_stages(draw, values, p, held);
            }
            const unsigned at = (unsigned)(index - (held << p->group_shift)) * size;
            const struct vector half = at < GROUP_BYTES ? stored.first : stored.second;
            const uint64_t word = at & 8 ? half.high : half.low;
            packed = size == GROUP_BYTES ? half : shift_in(packed, word >> 8 * (at % 8), size);
        }
        write_vector(launch->out + item * GROUP_BYTES, packed,
                     launch->count * size - item * GROUP_BYTES);
    }
}

#define KERNEL(name, body)                                                                         \
    static __global__ __launch_bounds__(MAX_BLOCK_THREADS) void name(                              \
        const __grid_constant__ struct launch launch)                                              \
    {                                                                                              \
        body;                                                                                      \
    }
#define DEFINE_KERNELS(id, function, ...)                                                          \
    KERNEL(plain_##id, fill_plain(id, &launch))                                                    \
    KERNEL(storing_##id, fill_storing(id, FIRST(__VA_ARGS__, ), &launch))                          \
    KERNEL(general_##id, fill_general(id, FIRST(__VA_ARGS__, ), &launch))
DRAWS(DEFINE_KERNELS)

cuda_kernel cuda_kernel_for(enum draw draw, enum kernel_form form)
{
#define KERNEL_ROW(id, ...) {plain_##id, storing_##id, general_##id},
    static const cuda_kernel kernels[DRAW_COUNT][FORM_COUNT] = {DRAWS(KERNEL_ROW)};
    return kernels[draw][form];
}
