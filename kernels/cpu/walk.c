/* Drives the stages over a view. Compiled once for each instruction set, whose vectors the compiler
 * uses for the lists and the copies.
 *
 * Long runs of consecutive elements are computed straight into the output. Everything else (run
 * ends, short rows, strides) is gathered: its groups are listed until a tile is full, computed
 * together, and the wanted elements copied out. */
#include <stdalign.h>
#include <string.h>

#include "kernels/cpu/isa.h"

#define TILE_GROUPS 384 /* 6 KiB, and a multiple of every batch */
#define MAX_GROUP_BYTES 32
#define MAX_COPIES 192 /* a multiple of every batch */

/* Elements to copy out of a gathered tile. Number e of them is the tile's element
 * base + e * hop + ((phase + e * stride) & mask). */
struct copy {
    uint8_t *out;
    uint32_t count, base, hop, phase, stride, mask;
};

struct walker {
    const struct stages *stages;
    const struct program *p;
    size_t size, per_group;
    /* Each element stands for `width` consecutive ones, whose outputs are `pitch` bytes apart. */
    size_t width, pitch;
    const uint8_t *ahead; /* NULL, or later output, to fetch while the listed groups are computed */
    size_t listed, copy_count;
    uint32_t low[TILE_GROUPS], high[TILE_GROUPS];
    struct copy copies[MAX_COPIES];
    alignas(64) uint8_t values[TILE_GROUPS * GROUP_BYTES];
    alignas(64) uint8_t gathered[TILE_GROUPS * MAX_GROUP_BYTES];
};

/* NULL if the source makes the values, as a fused one does. */
static stage_fn *transform_of(const struct walker *w)
{
    return w->stages->fused[w->p->draw] ? NULL : w->stages->draws[w->p->draw].transform;
}

/* Runs the program's stages. The last one writes to `out`. */
static void compute(struct walker *w, const struct groups *groups, size_t count, uint8_t *out)
{
    const struct program *p = w->p;
    source_fn *fused = w->stages->fused[p->draw];
    source_fn *source = fused ? fused : w->stages->draws[p->draw].source;
    stage_fn *transform = transform_of(w);
    stage_fn *store = w->stages->stores[p->store];
    source(p, groups, count, transform || store ? w->values : out);
    if (transform)
        transform(p, w->values, count, store ? w->values : out);
    if (p->adjust)
        w->stages->draws[p->draw].adjust(p, w->values, count, w->values);
    if (store)
        store(p, w->values, count, out);
}

static inline __attribute__((always_inline)) void
copy_elements(struct copy copy, const uint8_t *tile, uint8_t *out, size_t size)
{
    if (copy.mask == 0) {
        const uint8_t *in = tile + copy.base * size;
#pragma GCC unroll 4
        for (size_t e = 0; e < copy.count; e++)
            memcpy(out + e * size, in + e * copy.hop * size, size);
        return;
    }
    for (size_t e = 0; e < copy.count; e++) {
        size_t at = copy.base + e * copy.hop + ((copy.phase + e * copy.stride) & copy.mask);
        memcpy(out + e * size, tile + at * size, size);
    }
}

static void copy_run(const struct copy *copy, const uint8_t *tile, uint8_t *out, size_t size)
{
    if (copy->hop == 1 && copy->mask == 0)
        memcpy(out, tile + copy->base * size, copy->count * size);
    else if (size == 1) /* a constant size makes each copy one move */
        copy_elements(*copy, tile, out, 1);
    else if (size == 2)
        copy_elements(*copy, tile, out, 2);
    else if (size == 4)
        copy_elements(*copy, tile, out, 4);
    else if (size == 8)
        copy_elements(*copy, tile, out, 8);
    else
        copy_elements(*copy, tile, out, 16);
}

/* With constant sizes, the compiler makes vector shuffles of this. */
static inline __attribute__((always_inline)) void deal_groups_of(const uint8_t *in, size_t count,
                                                                 uint8_t *out, size_t pitch,
                                                                 size_t size, size_t width)
{
#ifndef __clang__
#pragma GCC ivdep /* the columns do not overlap */
#endif
    for (size_t e = 0; e < count; e++)
        for (size_t k = 0; k < width; k++)
            memcpy(out + k * pitch + e * size, in + (e * width + k) * size, size);
}

/* Copies whole groups, each element to its own column, if they are of a common kind. */
static bool deal_groups(const struct walker *w, const struct copy *copy)
{
    const uint8_t *in = w->gathered + copy->base * w->size;
    if (w->width != w->per_group || copy->hop != w->width || copy->mask != 0)
        return false;
    if (w->width == 4 && w->size == 4)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 4, 4);
    else if (w->width == 4 && w->size == 2)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 2, 4);
    else if (w->width == 4 && w->size == 1)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 1, 4);
    else if (w->width == 2 && w->size == 8)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 8, 2);
    else if (w->width == 4 && w->size == 8)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 8, 4);
    else if (w->width == 16 && w->size == 1)
        deal_groups_of(in, copy->count, copy->out, w->pitch, 1, 16);
    else
        return false;
    return true;
}

static void flush(struct walker *w)
{
    if (w->listed == 0)
        return;
    for (; w->listed % w->stages->batch != 0; w->listed++)
        w->low[w->listed] = w->high[w->listed] = 0;
    const struct groups groups = {.low = w->low, .high = w->high, .destination = w->ahead};
    compute(w, &groups, w->listed, w->gathered);
    if (w->ahead)
        w->ahead += w->listed * w->p->group_bytes;
    for (const struct copy *copy = w->copies; copy < w->copies + w->copy_count; copy++) {
        if (deal_groups(w, copy))
            continue;
        for (size_t k = 0; k < w->width; k++)
            copy_run(copy, w->gathered + k * w->size, copy->out + k * w->pitch, w->size);
    }
    w->listed = w->copy_count = 0;
}

/* Lists the groups of `count` elements that are `stride` apart. */
static void list(struct walker *w, uint64_t index, uint64_t stride, size_t count)
{
    uint32_t *low = w->low + w->listed, *high = w->high + w->listed;
    const unsigned shift = w->p->group_shift;
    for (size_t e = 0; e < count; e++, index += stride) {
        low[e] = (uint32_t)(index >> shift);
        high[e] = (uint32_t)(index >> shift >> 32);
    }
    w->listed += count;
}

/* Elements so close that no group between them is skipped. Returns how many fitted. */
static size_t gather_dense(struct walker *w, struct copy *copy, uint64_t index, uint64_t stride,
                           uint64_t count)
{
    const size_t phase = index & (w->per_group - 1);
    const size_t space = (TILE_GROUPS - w->listed) * w->per_group - phase - w->width;
    count = min_u64(count, sizeof w->values);
    if ((count - 1) * stride > space)
        count = space / stride + 1;
    copy->base += (uint32_t)phase;
    copy->hop = (uint32_t)stride;
    size_t last = phase + (count - 1) * stride + w->width - 1;
    list(w, index, w->per_group, (last >> w->p->group_shift) + 1);
    return count;
}

/* Elements that each have a group to themselves, or two if their width may straddle. */
static size_t gather_sparse(struct walker *w, struct copy *copy, uint64_t index, uint64_t stride,
                            uint64_t count)
{
    const uint32_t mask = (uint32_t)w->per_group - 1, phase = (uint32_t)index & mask;
    const bool in_step = (stride & mask) == 0;
    const bool straddles = w->width > 1 && (!in_step || phase + w->width > w->per_group);
    const unsigned groups_each = straddles ? 2 : 1;
    count = min_u64(count, (TILE_GROUPS - w->listed) / groups_each);
    copy->hop = (uint32_t)w->per_group * groups_each;
    if (in_step) {
        copy->base += phase;
    } else {
        copy->phase = phase;
        copy->stride = (uint32_t)stride & mask;
        copy->mask = mask;
    }
    if (straddles) {
        for (size_t e = 0; e < count; e++)
            list(w, index + e * stride, w->per_group, 2);
    } else {
        list(w, index, stride, count);
    }
    return count;
}

static void gather(struct walker *w, uint64_t index, uint64_t stride, uint64_t count, uint8_t *out)
{
    while (count > 0) {
        if (w->listed + 2 > TILE_GROUPS || w->copy_count == MAX_COPIES)
            flush(w);
        struct copy *copy = &w->copies[w->copy_count++];
        *copy = (struct copy){.out = out, .base = (uint32_t)(w->listed * w->per_group)};
        size_t taken = stride <= w->per_group ? gather_dense(w, copy, index, stride, count)
                                              : gather_sparse(w, copy, index, stride, count);
        copy->count = (uint32_t)taken;
        index += taken * stride;
        out += taken * w->size;
        count -= taken;
    }
}

/* Whole batches of whole groups go straight to the output, as long as their numbers share a high
 * word. What lies before, between and after them is gathered. */
static void run_consecutive(struct walker *w, uint64_t index, uint64_t count, uint8_t *out)
{
    const size_t batch = w->stages->batch;
    const unsigned shift = w->p->group_shift;
    /* A source alone needs no buffer, and each cut would start a distinct row again. */
    const bool is_source_alone = !transform_of(w) && w->p->store == STORE_NONE;
    const uint64_t most = is_source_alone ? UINT64_MAX : TILE_GROUPS;
    while (count > 0) {
        const uint64_t group = index >> shift;
        const uint64_t head = -index & (w->per_group - 1); /* elements before a group begins */
        const uint64_t to_carry = ((uint64_t)1 << 32) - (uint32_t)group; /* in groups */
        size_t groups = 0;
        if (head == 0)
            groups = min_u64(min_u64(count >> shift, to_carry), most);
        if (groups != TILE_GROUPS) /* a full tile is whole batches, and needs no division */
            groups -= groups % batch;
        uint64_t done = 0;
        if (groups > 0) {
            done = (uint64_t)groups << shift;
            compute(w, &(struct groups){.first = group, .destination = out}, groups, out);
        } else {
            if (count >> shift < 2 * batch) /* too little is left to be worth splitting */
                done = count;
            else if (head > 0) /* the run starts inside a group */
                done = head;
            else /* the carry is less than a batch away */
                done = to_carry << shift;
            gather(w, index, 1, done, out);
        }
        index += done;
        out += done * w->size;
        count -= done;
    }
}

static void walk_runs(struct walker *w, const struct view *view, uint64_t first, uint64_t count,
                      uint8_t *out)
{
    const uint64_t extent = view->axes[0].extent, stride = view->axes[0].stride;
    uint64_t run = 0, row_start = 0, rows_left = 0;
    while (count > 0) {
        uint64_t index = 0;
        if (rows_left > 0) { /* the next row is one step away: no division */
            rows_left--;
            row_start += view->axes[1].stride;
            index = row_start;
            run = extent;
        } else {
            index = view_index(view, first, &run);
            row_start = index - (extent - run) * stride;
            if (view->rank > 1)
                rows_left = view->axes[1].extent - 1 - first / extent % view->axes[1].extent;
        }
        run = min_u64(run, count);
        if (stride == 1 && w->width == 1)
            run_consecutive(w, index, run, out);
        else
            gather(w, index, stride, run, out);
        first += run;
        out += run * w->size;
        count -= run;
    }
    flush(w);
}

/* In column-major order a group's elements fall in neighbouring columns. Filling those columns
 * together computes the group once. */
static void walk_columns(struct walker *w, const struct view *view, uint64_t first, uint64_t count,
                         uint8_t *out)
{
    const struct columns columns = view_columns(view);
    const uint64_t height = columns.height;
    w->pitch = height * w->size;
    while (count > 0) {
        uint64_t run = min_u64(count, height - first % height);
        w->width = 1;
        if (run == height) {
            uint64_t along = 0;
            const uint64_t phase = view_index(view, first, &along) & (w->per_group - 1);
            const uint64_t following = columns.across - first / height % columns.across;
            w->width = min_u64(min_u64(count / height, following), w->per_group - phase);
        }
        const bool has_next = w->width == w->per_group && count >= 2 * w->width * height;
        w->ahead = has_next ? out + w->width * w->pitch : NULL;
        walk_runs(w, view, first, run, out);
        first += run * w->width;
        out += run * w->width * w->size;
        count -= run * w->width;
    }
}

void OF_ISA(walk_view)(const struct stages *stages, const struct program *program,
                       const struct view *view, uint64_t first, uint64_t count, uint8_t *out)
{
    struct walker w; /* too large to clear for every call */
    w.stages = stages;
    w.p = program;
    w.size = w.p->element_bytes;
    w.per_group = (size_t)1 << w.p->group_shift;
    w.width = 1;
    w.ahead = NULL;
    w.pitch = w.listed = w.copy_count = 0;
    const uint64_t height = view_columns(view).height;
    if (height > 1 && height >= stages->batch) /* shorter columns cannot fill a batch */
        walk_columns(&w, view, first, count, out);
    else
        walk_runs(&w, view, first, count, out);
}
