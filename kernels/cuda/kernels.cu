/* The CUDA kernels that run programs. A thread makes 16 bytes at a time, and neighbouring threads
 * write neighbouring places. */
#include "kernels/cuda/chunk.h"

/* Shifts the low `bytes` (4 or 8) of a value into the top of a vector. */
LANE_FN struct vector shift_in(struct vector vector, uint64_t value, unsigned bytes)
{
    struct vector shifted = {vector.high, value};
    if (bytes == 4) {
        shifted.low = vector.low >> 32 | vector.high << 32;
        shifted.high = vector.high >> 32 | value << 32;
    }
    return shifted;
}

LANE_FN bool widens(enum values values, const struct program *p)
{
    return values == VALUES_U32 && p->group_bytes > GROUP_BYTES;
}

/* The unit that starts with a group. Groups that lie past its first `wanted` bytes are not made. */
LANE_FN struct stored make_unit(enum draw draw, enum values values, const struct program *p,
                                uint64_t group, unsigned wanted)
{
    const unsigned group_bytes = values == VALUES_FINAL ? GROUP_BYTES : p->group_bytes;
    struct stored stored = {{0, 0}, {0, 0}};
    struct vector packed = {0, 0};
    NO_UNROLL
    for (unsigned filled = 0; filled < GROUP_BYTES; filled += group_bytes, group++) {
        if (filled < wanted) {
            uint8_t tile[GROUP_BYTES];
            run_draw(draw, p, group, tile);
            stored = run_store(values, p, tile);
        }
        if (group_bytes == 4)
            packed = shift_in(packed, stored.first.low, 4);
        else if (group_bytes == 8)
            packed = shift_in(packed, stored.first.low, 8);
        else
            packed = stored.first;
    }
    stored.first = packed;
    return stored;
}

LANE_FN void write_plain(enum draw draw, const struct program *p, uint64_t group,
                         struct vector *out)
{
    uint8_t tile[GROUP_BYTES];
    run_draw(draw, p, group, tile);
    *out = vector_of(tile);
}

LANE_FN void write_stored(enum draw draw, enum values values, const struct program *p,
                          uint64_t group, struct vector *out)
{
    const struct stored unit = make_unit(draw, values, p, group, GROUP_BYTES);
    out[0] = unit.first;
    if (widens(values, p))
        out[1] = unit.second;
}

LANE_FN void write_packed(enum draw draw, enum store store, bool clamps, const struct program *p,
                          uint64_t high, uint32_t low, struct vector *out)
{
    const size_t groups = store == STORE_BF16 || store == STORE_F16 ? 2 : 4;
    float values[GROUP_BYTES];
    uint32_t words[4];
    draw_floats(draw, clamps, p, high, low, groups, values);
    UNROLL
    for (size_t word = 0; word < 4; word++)
        words[word] = pack_word(store, values + word * groups);
    *out = vector_of_words(words);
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
    const struct walk *walk = &launch->box.walk;
    const struct walker first = walk_start(&launch->box, THREAD_NUMBER);
    if (!is_walking(&launch->box, first))
        return;
    const uint64_t high = first.point.index >> 32 << 32;
    uint32_t low = (uint32_t)first.point.index;
    struct vector *start = (struct vector *)(launch->out + (int64_t)first.point.place);
    const uint32_t step = (uint32_t)(walk->step.place / sizeof *start);
    const bool ends_early = first.digit + (walk->length - 1) * walk->span >= walk->extent;
    const uint32_t end = (walk->length - ends_early) * step;
    uint32_t offset = 0;
    NO_UNROLL
    do {
        struct vector *out = start + (int32_t)offset;
        if (form == FORM_PLAIN)
            write_plain(draw, p, high | low, out);
        else if (form == FORM_STORING)
            write_stored(draw, values, p, high | low, out);
        else
            write_packed(draw, store, form == FORM_CLAMPING, p, high, low, out);
        low += (uint32_t)walk->step.index;
        offset += step;
    } while (offset != end);
}

/* A chunk is a unit, or half of a widened one. */
LANE_FN void fill_chunks(enum draw draw, enum values values, const struct launch *launch)
{
    const struct program *p = &launch->program;
    EACH_POINT (walker, &launch->box) {
        const struct chunk chunk = chunk_at(launch, walker.point);
        const uint64_t index = chunk.point.index;
        const struct stored unit = make_unit(draw, values, p, index >> p->group_shift, chunk.to);
        const bool is_second_half = widens(values, p) && index % 4 != 0;
        store_chunk(launch, chunk, is_second_half ? unit.second : unit.first);
    }
}

/* `bytes` is a power of two up to 16, and `from` is aligned to it. */
LANE_FN struct vector load_aligned(const uint8_t *from, uint32_t bytes)
{
    struct vector vector = {0, 0};
    if (bytes == 1)
        vector.low = *from;
    if (bytes == 2)
        vector.low = *(const uint16_t *)from;
    if (bytes == 4)
        vector.low = *(const uint32_t *)from;
    if (bytes == 8)
        vector.low = *(const uint64_t *)from;
    if (bytes == 16)
        vector = *(const struct vector *)from;
    return vector;
}

/* Each row is one element, and `from` is aligned. */
LANE_FN void scatter_elements(const struct launch *launch)
{
    EACH_POINT (walker, &launch->box) {
        const struct chunk chunk = chunk_at(launch, walker.point);
        const uint32_t size = 1U << launch->chunks.element_shift;
        store_elements(launch, chunk, load_aligned(launch->from + chunk.point.index * size, size));
    }
}

LANE_FN bool is_wrong(const struct launch *launch, struct point point)
{
    const uint32_t size = 1U << launch->chunks.element_shift, step = launch->chunks.store_bytes;
    const uint8_t *actual = launch->out + (int64_t)point.place;
    const uint8_t *expected = launch->from + point.index * size;
    uint64_t wrong_bits = 0;
    NO_UNROLL
    for (uint32_t at = 0; at < size; at += step)
        wrong_bits |= load_aligned(actual + at, step).low ^ load_aligned(expected + at, step).low;
    return wrong_bits != 0;
}

/* Reads the places that scatter_elements would write. A walk's indices rise. */
LANE_FN void compare_elements(const struct launch *launch)
{
    uint64_t count = 0, first = 0;
    EACH_POINT (walker, &launch->box) {
        if (is_wrong(launch, walker.point) && count++ == 0)
            first = walker.point.index;
    }
    if (count > 0) {
        atomicAdd(&launch->mismatches->count, count);
        atomicMin(&launch->mismatches->first, launch->from_position + first);
    }
}

/* For these draws, ptxas would spill registers in order to fit more thread blocks. */
#define WOULD_SPILL(id)                                                                            \
    ((id) == DRAW_REJECTION32 || (id) == DRAW_REJECTION64 || (id) == DRAW_DISTINCT ||              \
     (id) == DRAW_STORAGE_BYTES)

#define DRAW_KERNEL(name, id, body) KERNEL(name, MAX_BLOCK_THREADS, WOULD_SPILL(id) ? 1 : 0, body)
#define GENERAL_KERNEL(id, values) DRAW_KERNEL(general_##id, id, fill_chunks(id, values, &launch))
#define PLAIN_KERNEL(id, values)                                                                   \
    DRAW_KERNEL(plain_##id, id, fill_units(FORM_PLAIN, id, values, STORE_NONE, &launch))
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

KERNEL(scatter_to_places, MAX_BLOCK_THREADS, 0, scatter_elements(&launch))
KERNEL(compare_with_places, MAX_BLOCK_THREADS, 0, compare_elements(&launch))
const cuda_kernel scatter_kernel = scatter_to_places, compare_kernel = compare_with_places;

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
    DRAW_KERNEL(packing_##draw##_##store, draw, fill_units(form, draw, VALUES_F32, store, &launch))
PACKINGS(PACKING_KERNEL)

#define PACKING_ROW(draw, store, form)                                                             \
    {draw, store, (form) == FORM_CLAMPING, packing_##draw##_##store},
const struct packing_kernel packing_kernels[] = {
    PACKINGS(PACKING_ROW){DRAW_COUNT, STORE_NONE, false, NULL}};
