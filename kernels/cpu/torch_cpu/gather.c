/* A range of positions is a few boxes. Each box is visited in the order of its indices, and its
 * elements are scattered to their positions. */
#include "kernels/cpu/torch_cpu/elements.h"

#include <stdlib.h>
#include <string.h>

#define NEAR 128 /* a gap of this many elements is cheaper to make than to pass over */
#define LINE_BYTES ((size_t)64)
#define MAX_BAND_BYTES ((size_t)1 << 20)

struct box_axis {
    uint64_t extent, stride;
    size_t out_stride; /* bytes */
};

struct box {
    uint64_t start, count;
    int rank;
    struct box_axis axes[VIEW_AXES]; /* the least stride first */
};

bool view_is_transposed(const struct view *view)
{
    return view->rank > 1 && view->axes[0].stride > view->axes[1].stride;
}

/* The largest box that begins at a position and has at most `most` elements. */
static void find_box(const struct plan *plan, uint64_t position, uint64_t most, struct box *box)
{
    const struct view *view = &plan->view;
    uint64_t run = 0;
    *box = (struct box){.start = view_index(view, position, &run), .count = 1};
    for (bool is_whole = true; is_whole && box->rank < view->rank; box->rank++) {
        const uint64_t whole = view->axes[box->rank].extent;
        const uint64_t extent = min_u64(whole - position / box->count % whole, most / box->count);
        box->axes[box->rank] = (struct box_axis){
            .extent = extent,
            .stride = view->axes[box->rank].stride,
            .out_stride = box->count * plan->spec.dtype->size,
        };
        box->count *= extent;
        is_whole = extent == whole;
    }
    while (box->rank > 1 && box->axes[box->rank - 1].extent == 1)
        box->rank--;
    for (int low = 0, high = box->rank - 1; view_is_transposed(view) && low < high; low++, high--) {
        const struct box_axis other = box->axes[low];
        box->axes[low] = box->axes[high];
        box->axes[high] = other;
    }
}

/* How many indices the box covers before its first wide gap: what is worth making at once. */
static uint64_t dense_span(const struct box *box)
{
    uint64_t span = 1;
    for (int axis = 0; axis < box->rank && box->axes[axis].stride <= span + NEAR; axis++)
        span += (box->axes[axis].extent - 1) * box->axes[axis].stride;
    return span;
}

static inline void copy_each(uint8_t *out, const uint8_t *in, const struct box_axis axis,
                             size_t count, size_t size)
{
    for (size_t k = 0; k < count; k++)
        memcpy(out + k * axis.out_stride, in + k * axis.stride * size, size);
}

/* A constant size makes each copy one instruction. */
static void copy(uint8_t *out, const uint8_t *in, const struct box_axis *axis, size_t count,
                 size_t size)
{
    if (axis->stride == 1 && axis->out_stride == size)
        memcpy(out, in, count * size);
    else if (size == 1)
        copy_each(out, in, *axis, count, 1);
    else if (size == 2)
        copy_each(out, in, *axis, count, 2);
    else if (size == 4)
        copy_each(out, in, *axis, count, 4);
    else if (size == 8)
        copy_each(out, in, *axis, count, 8);
    else
        copy_each(out, in, *axis, count, 16);
}

static bool gather_run(struct elements *elements, const struct box_axis *axis, uint64_t start,
                       uint64_t span, uint8_t *out, struct error *error)
{
    const size_t size = elements->plan->spec.dtype->size;
    for (uint64_t done = 0; done < axis->extent;) {
        const uint64_t index = start + done * axis->stride;
        const bool is_loaded = index >= elements->first && index < elements->end;
        if (!is_loaded && !elements_load(elements, index, span, error))
            return false;
        size_t count = axis->extent - done;
        if (index + (count - 1) * axis->stride >= elements->end)
            count = (elements->end - index - 1) / axis->stride + 1;
        copy(out + done * axis->out_stride, elements->tile + (index - elements->first) * size, axis,
             count, size);
        done += count;
    }
    return true;
}

static bool gather_box(struct elements *elements, const struct box *box, uint8_t *out,
                       struct error *error)
{
    const uint64_t span = dense_span(box);
    uint64_t digits[VIEW_AXES] = {0};
    uint64_t index = box->start;
    for (;;) {
        if (!gather_run(elements, &box->axes[0], index, span, out, error))
            return false;
        int axis = 1;
        for (; axis < box->rank && digits[axis] + 1 == box->axes[axis].extent; axis++) {
            index -= digits[axis] * box->axes[axis].stride;
            out -= digits[axis] * box->axes[axis].out_stride;
            digits[axis] = 0;
        }
        if (axis >= box->rank)
            return true;
        digits[axis]++;
        index += box->axes[axis].stride;
        out += box->axes[axis].out_stride;
    }
}

/* Scattering a row of a transposed matrix touches a cache line for each element. So a band of rows
 * is made aside, and copied out a column at a time. Returns its rows, or 0 if that gains nothing.
 */
static size_t band_rows(const struct box *box, size_t size)
{
    if (box->rank != 2 || box->axes[1].out_stride != size ||
        box->axes[0].out_stride < 4 * LINE_BYTES)
        return 0;
    const size_t rows = min_u64(2 * LINE_BYTES, MAX_BAND_BYTES / box->axes[0].extent) / size;
    return rows >= 4 ? rows : 0;
}

static bool gather_in_bands(struct elements *elements, const struct box *box, size_t rows,
                            uint8_t *out, struct error *error)
{
    const size_t size = elements->plan->spec.dtype->size;
    const struct box_axis *across = &box->axes[0], *down = &box->axes[1];
    /* An odd number of lines, so that the rows do not compete for one set of the cache. */
    const size_t pitch = ((across->extent * size + LINE_BYTES - 1) / LINE_BYTES | 1) * LINE_BYTES;
    const struct box_axis column = {.stride = pitch / size, .out_stride = size};
    uint8_t *aside = malloc(rows * pitch);
    if (!aside)
        return fail_memory(error);
    struct box band = *box;
    band.axes[0].out_stride = size;
    band.axes[1].out_stride = pitch;
    bool ok = true;
    for (uint64_t row = 0; ok && row < down->extent; row += rows) {
        band.start = box->start + row * down->stride;
        band.axes[1].extent = min_u64(rows, down->extent - row);
        ok = gather_box(elements, &band, aside, error);
        for (size_t k = 0; ok && k < across->extent; k++)
            copy(out + k * across->out_stride + row * size, aside + k * size, &column,
                 band.axes[1].extent, size);
    }
    free(aside);
    return ok;
}

bool gather(struct elements *elements, uint64_t first, uint64_t count, uint8_t *out,
            struct error *error)
{
    const struct plan *plan = elements->plan;
    const size_t size = plan->spec.dtype->size;
    struct box box;
    for (uint64_t done = 0; done < count; done += box.count) {
        find_box(plan, first + done, count - done, &box);
        const size_t rows = band_rows(&box, size);
        const bool ok = rows > 0 ? gather_in_bands(elements, &box, rows, out + done * size, error)
                                 : gather_box(elements, &box, out + done * size, error);
        if (!ok)
            return false;
    }
    return true;
}
