/* The CUDA kernels: the shared stages on a tile of one group, which stays in registers. A thread
 * writes 16 bytes at a time, and neighbouring threads neighbouring bytes.
 *
 * This file is also valid C, so that the tests can run these very bodies on the host. */
#include "kernels/lanes/scalar.h"

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pack.h"
#include "kernels/stages/all.h"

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
    const struct groups groups = {.first = group};
#define SOURCE_CASE(id, source, ...)                                                               \
    if (draw == (id))                                                                              \
        source(p, groups, 1, tile);
    SOURCE_DRAWS(SOURCE_CASE)
}

LANE_FN void run_draw(enum draw draw, const struct program *p, uint64_t group, uint8_t *tile)
{
    run_source(draw, p, group, tile);
#define TRANSFORM_CASE(id, transform, values, use, from)                                           \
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

LANE_FN void write_plain(enum draw draw, const struct program *p, uint64_t group,
                         struct vector *out)
{
    uint8_t tile[GROUP_BYTES];
    run_draw(draw, p, group, tile);
    *out = vector_of(tile);
}

LANE_FN bool widens(enum values values, const struct program *p)
{
    return values == VALUES_U32 && p->group_bytes > GROUP_BYTES;
}

LANE_FN void write_stored(enum draw draw, enum values values, const struct program *p,
                          uint64_t group, struct vector *out)
{
    struct stored stored = {{0, 0}, {0, 0}};
    struct vector packed = {0, 0};
    NO_UNROLL
    for (unsigned filled = 0; filled < GROUP_BYTES; filled += p->group_bytes, group++) {
        stored = run_stages(draw, values, p, group);
        if (p->group_bytes == 4)
            packed = shift_in(packed, stored.first.low, 4);
        else if (p->group_bytes == 8)
            packed = shift_in(packed, stored.first.low, 8);
        else
            packed = stored.first;
    }
    out[0] = packed;
    if (widens(values, p))
        out[1] = stored.second;
}

LANE_FN void write_packed(enum draw draw, enum store store, bool clamps, const struct program *p,
                          uint64_t high, uint32_t low, struct vector *out)
{
    const size_t groups = store == STORE_BF16 || store == STORE_F16 ? 2 : 4;
    float values[GROUP_BYTES];
    uint8_t tile[GROUP_BYTES];
    UNROLL
    for (size_t g = 0; g < groups; g++) {
        run_draw(draw, p, high | (uint32_t)(low + g), tile);
        UNROLL
        for (size_t k = 0; k < 4; k++)
            values[4 * g + k] = clamps ? load_clamped_f32(p, tile + 4 * k) : load_f32(tile + 4 * k);
    }
    UNROLL
    for (size_t word = 0; word < 4; word++)
        store_u32(tile + 4 * word, pack_word(store, values + word * groups));
    *out = vector_of(tile);
}

enum form {
    FORM_PLAIN,
    FORM_STORING,
    FORM_SATURATING, /* these two are packing kernels, and take their store as a constant */
    FORM_CLAMPING
};

/* The loop counts in 32 bits. That saves the carry, and lets the compiler take whatever depends
 * only on the group's high half, such as part of Philox's first rounds, out of it. */
LANE_FN void fill_units(enum form form, enum draw draw, enum values values, enum store store,
                        const struct launch *launch)
{
    const struct program *p = &launch->program;
    struct vector *out = (struct vector *)launch->out;
    uint32_t unit = blockIdx.x * blockDim.x + threadIdx.x;
    if (unit >= launch->stride)
        return;
    uint64_t run = 0;
    const uint64_t group = view_index(&launch->view, launch->first + unit, &run);
    const uint64_t high = group >> 32 << 32;
    uint32_t low = (uint32_t)group;
    NO_UNROLL
    do {
        if (form == FORM_PLAIN)
            write_plain(draw, p, high | low, out + unit);
        else if (form == FORM_STORING)
            write_stored(draw, values, p, high | low, out + (unit << widens(values, p)));
        else
            write_packed(draw, store, form == FORM_CLAMPING, p, high, low, out + unit);
        unit += launch->stride;
        low += launch->group_step;
    } while (unit < (uint32_t)launch->count);
}

/* Writes the `item`th vector from the first element on, or as much of it as is wanted. */
LANE_FN void write_vector(const struct launch *launch, uint64_t item, struct vector vector)
{
    const uint64_t start = item * GROUP_BYTES, end = launch->skip + launch->count;
    const bool is_whole = start >= launch->skip && start + GROUP_BYTES <= end;
    if (is_whole && (uintptr_t)launch->out % GROUP_BYTES == launch->skip) {
        *(struct vector *)(launch->out + (start - launch->skip)) = vector;
        return;
    }
    NO_UNROLL
    for (unsigned k = 0; k < GROUP_BYTES; k++) {
        const uint64_t word = k < 8 ? vector.low : vector.high;
        if (start + k >= launch->skip && start + k < end)
            launch->out[start + k - launch->skip] = (uint8_t)(word >> 8 * (k % 8));
    }
}

/* Neighbouring elements often share a group, so the last one is kept. */
LANE_FN void fill_general(enum draw draw, enum values values, const struct launch *launch)
{
    const struct program *p = &launch->program;
    const unsigned size = p->element_bytes, per_vector = GROUP_BYTES / size;
    EACH_THREAD_ITEM (item, (launch->skip + launch->count + GROUP_BYTES - 1) / GROUP_BYTES) {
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
            if (size == GROUP_BYTES)
                packed = half;
            else
                packed = shift_in(packed, word >> 8 * (at % 8), size);
        }
        write_vector(launch, item, packed);
    }
}

/* `from` is aligned to `bytes`, a power of two up to 16. */
LANE_FN void move_item(uint8_t *to, const uint8_t *from, unsigned bytes)
{
    if (bytes == 1 || ((uintptr_t)to & (bytes - 1)) != 0) {
        NO_UNROLL
        for (unsigned k = 0; k < bytes; k++)
            to[k] = from[k];
    } else if (bytes == 2) {
        *(uint16_t *)to = *(const uint16_t *)from;
    } else if (bytes == 4) {
        *(uint32_t *)to = *(const uint32_t *)from;
    } else if (bytes == 8) {
        *(uint64_t *)to = *(const uint64_t *)from;
    } else {
        *(struct vector *)to = *(const struct vector *)from;
    }
}

LANE_FN void scatter_items(const struct launch *launch)
{
    EACH_THREAD_ITEM (item, launch->count) {
        uint64_t run = 0;
        const int64_t place = (int64_t)view_index(&launch->view, launch->first + item, &run);
        move_item(launch->out + place, launch->from + item * launch->item_bytes,
                  launch->item_bytes);
    }
}

/* How many thread blocks must fit on an SM; 0 leaves it to ptxas. For the laws and distinct
 * rows it would spill registers in order to fit more. */
#define LEAST_BLOCKS(id) ((id) == DRAW_LAW32 || (id) == DRAW_LAW64 || (id) == DRAW_DISTINCT ? 1 : 0)

#define KERNEL(name, body) DRAW_KERNEL(name, DRAW_COUNT, body)
#define DRAW_KERNEL(name, id, body)                                                                \
    static __global__ __launch_bounds__(MAX_BLOCK_THREADS, LEAST_BLOCKS(id)) void name(            \
        const __grid_constant__ struct launch launch)                                              \
    {                                                                                              \
        body;                                                                                      \
    }
#define GENERAL_KERNEL(id, values) DRAW_KERNEL(general_##id, id, fill_general(id, values, &launch))
#define PLAIN_KERNEL(id, values)                                                                   \
    KERNEL(plain_##id, fill_units(FORM_PLAIN, id, values, STORE_NONE, &launch))
#define STORING_KERNEL(id, values)                                                                 \
    DRAW_KERNEL(storing_##id, id, fill_units(FORM_STORING, id, values, STORE_NONE, &launch))

/* The kernels of each use in draws.h, and their row in the table. */
#define KERNELS_ONLY_FEEDS(id, values)
#define KERNELS_NEVER_STORED(id, values) GENERAL_KERNEL(id, values) PLAIN_KERNEL(id, values)
#define KERNELS_ALWAYS_STORED(id, values) GENERAL_KERNEL(id, values) STORING_KERNEL(id, values)
#define KERNELS_MAY_BE_STORED(id, values)                                                          \
    KERNELS_NEVER_STORED(id, values) STORING_KERNEL(id, values)
#define ROW_ONLY_FEEDS(id) {NULL, NULL, NULL},
#define ROW_NEVER_STORED(id) {general_##id, plain_##id, NULL},
#define ROW_ALWAYS_STORED(id) {general_##id, NULL, storing_##id},
#define ROW_MAY_BE_STORED(id) {general_##id, plain_##id, storing_##id},

#define SOURCE_KERNELS(id, source, values, use) KERNELS_##use(id, values)
#define TRANSFORM_KERNELS(id, transform, values, use, from) KERNELS_##use(id, values)
SOURCE_DRAWS(SOURCE_KERNELS)
TRANSFORM_DRAWS(TRANSFORM_KERNELS)

#define SOURCE_ROW(id, source, values, use) ROW_##use(id)
#define TRANSFORM_ROW(id, transform, values, use, from) ROW_##use(id)
const struct draw_kernels draw_kernels[DRAW_COUNT] = {SOURCE_DRAWS(SOURCE_ROW)
                                                          TRANSFORM_DRAWS(TRANSFORM_ROW)};

KERNEL(scatter_to_places, scatter_items(&launch))
const cuda_kernel scatter_kernel = scatter_to_places;

#include "kernels/layers/encoding/kernels.h"
#include "kernels/layers/overlay/kernels.h"

/* What weights and activations mostly are. X(draw, store, form) */
#define PACKINGS(X)                                                                                \
    X(DRAW_NORMAL32, STORE_BF16, FORM_SATURATING)                                                  \
    X(DRAW_NORMAL32, STORE_F16, FORM_SATURATING)                                                   \
    X(DRAW_NORMAL32, STORE_E4M3, FORM_SATURATING)                                                  \
    X(DRAW_NORMAL32, STORE_E5M2, FORM_SATURATING)                                                  \
    X(DRAW_UNIFORM32, STORE_BF16, FORM_CLAMPING)                                                   \
    X(DRAW_UNIFORM32, STORE_F16, FORM_CLAMPING)                                                    \
    X(DRAW_UNIFORM32, STORE_E4M3, FORM_CLAMPING)                                                   \
    X(DRAW_UNIFORM32, STORE_E5M2, FORM_CLAMPING)

#define PACKING_KERNEL(draw, store, form)                                                          \
    KERNEL(packing_##draw##_##store, fill_units(form, draw, VALUES_F32, store, &launch))
PACKINGS(PACKING_KERNEL)

#define PACKING_ROW(draw, store, form)                                                             \
    {draw, store, (form) == FORM_CLAMPING, packing_##draw##_##store},
const struct packing_kernel packing_kernels[] = {
    PACKINGS(PACKING_ROW){DRAW_COUNT, STORE_NONE, false, NULL}};
