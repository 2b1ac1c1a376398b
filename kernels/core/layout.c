#include "kernels/core/layout.h"

#include <stdlib.h>

#include "kernels/core/generator.h"

#define MAX_SPAN_BYTES ((uint64_t)1 << 62)
#define LEAST_COLUMN_HEIGHT 17 /* shorter columns are quicker made by rows and scattered */
#define QUICK_COLUMN_HEIGHT 96 /* from here on, a column fills whole batches of groups */

/* An axis without its direction, which makes no difference to overlap. */
struct step {
    uint64_t extent, bytes;
};

static bool fail_overlap(struct error *error)
{
    return fail_key(error, "out",
                    "its elements overlap in memory, as in an expanded or broadcast view");
}

static int by_bytes(const void *a, const void *b)
{
    const struct step *first = a, *second = b;
    return (first->bytes > second->bytes) - (first->bytes < second->bytes);
}

/* For axes that interleave, as only strides set by hand do: marks each element's place in a map of
 * the `span` bytes that they cover. */
static bool check_by_marking(const struct step *steps, int rank, uint64_t span, size_t size,
                             struct error *error)
{
    uint64_t grain = size, count = 1;
    for (int axis = 0; axis < rank; axis++) {
        grain = common_divisor(steps[axis].bytes, grain);
        count *= steps[axis].extent;
    }
    if (count > span / size)
        return fail_overlap(error);
    uint8_t *marks = calloc(span / grain / 8 + 1, 1);
    if (!marks)
        return fail_memory(error);

    bool overlaps = false;
    for (uint64_t element = 0; element < count && !overlaps; element++) {
        uint64_t place = 0, rest = element;
        for (int axis = 0; axis < rank; axis++) {
            place += rest % steps[axis].extent * steps[axis].bytes;
            rest /= steps[axis].extent;
        }
        for (uint64_t bit = place / grain; bit < (place + size) / grain; bit++) {
            const uint8_t mask = (uint8_t)(1U << bit % 8);
            if (marks[bit / 8] & mask)
                overlaps = true;
            marks[bit / 8] |= mask;
        }
    }
    free(marks);
    return !overlaps || fail_overlap(error);
}

/* An axis that steps over all that the smaller strides cover can cause no overlap. */
static bool check_overlap(const struct layout *layout, size_t size, struct error *error)
{
    struct step steps[VIEW_AXES];
    for (int axis = 0; axis < layout->rank; axis++) {
        const int64_t stride = layout->axes[axis].stride;
        steps[axis] = (struct step){
            .extent = layout->axes[axis].extent,
            .bytes = stride < 0 ? -(uint64_t)stride : (uint64_t)stride,
        };
    }
    qsort(steps, (size_t)layout->rank, sizeof *steps, by_bytes);

    uint64_t span = size, interleaved_span = 0;
    int interleaved_rank = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        const struct step *step = &steps[axis];
        if (step->bytes < size)
            return fail_overlap(error);
        if (step->extent - 1 > (MAX_SPAN_BYTES - span) / step->bytes)
            return fail_key(error, "out", "its strides reach beyond any memory");
        const bool interleaves = step->bytes < span;
        span += (step->extent - 1) * step->bytes;
        if (interleaves) {
            interleaved_rank = axis + 1;
            interleaved_span = span;
        }
    }
    return interleaved_rank == 0 ||
           check_by_marking(steps, interleaved_rank, interleaved_span, size, error);
}

void layout_init(struct layout *layout, const struct plan *plan, const int64_t *strides)
{
    if (plan->count <= 1) {
        layout->rank = 1;
        layout->axes[0].extent = 1;
        layout->axes[0].stride = (int64_t)plan->dtype->size;
        return;
    }
    layout->rank = 0;
    for (int k = 0; k < plan->rank; k++) {
        const int axis = plan->spec.column_major ? k : plan->rank - 1 - k;
        layout_add_axis(layout, plan->shape[axis], strides[axis]);
    }
}

bool layout_create(struct layout *layout, const struct plan *plan, const int64_t *strides,
                   struct error *error)
{
    layout_init(layout, plan, strides);
    return layout_is_dense(layout, plan) || check_overlap(layout, plan->dtype->size, error);
}

bool layout_is_dense(const struct layout *layout, const struct plan *plan)
{
    return layout->rank == 1 && layout->axes[0].stride == (int64_t)plan->dtype->size;
}

struct reach layout_reach(const struct layout *layout, size_t element_bytes)
{
    struct reach reach = {.bytes = element_bytes};
    for (int axis = 0; axis < layout->rank; axis++) {
        const int64_t last = (int64_t)(layout->axes[axis].extent - 1) * layout->axes[axis].stride;
        reach.bytes += (uint64_t)llabs(last);
        if (last < 0)
            reach.lowest += last;
    }
    return reach;
}

bool plan_suits_columns(const struct plan *plan)
{
    return !plan->spec.generator->sequence && plan->run_cost == 0 && !plan->quant.is_used;
}

/* Turns a view that has these strides into the order of an array's memory. False if the array has
 * gaps. */
static bool reorder_view(const struct plan *plan, const uint64_t *strides,
                         const int64_t *array_strides, struct view *view)
{
    uint64_t covered = plan->dtype->size;
    view->rank = 0;
    for (int round = 0; round < plan->rank; round++) { /* each finds the next slower axis */
        const int64_t *array_stride = array_strides;
        for (int axis = 0; axis < plan->whole_rank; axis++) {
            const struct slice *slice = &plan->spec.slices[axis];
            if (slice->kind == SLICE_RANGE && (uint64_t)*array_stride++ == covered) {
                view_add_axis(view, slice_length(slice), (uint64_t)slice->step * strides[axis]);
                covered *= slice_length(slice);
            }
        }
    }
    view_finish(view);
    return covered == plan->bytes;
}

/* Whether a scatter would spread each row over the whole array. */
static bool is_column_major(const struct view *view)
{
    for (int axis = 1; axis < view->rank; axis++)
        if (view->axes[axis].stride > view->axes[axis - 1].stride)
            return false;
    return view->rank > 1 && view->axes[0].extent >= LEAST_COLUMN_HEIGHT;
}

/* Whether the columns take little longer than rows: each group goes to neighbouring long ones. */
static bool has_quick_columns(const struct plan *plan, const struct view *view)
{
    const uint64_t per_group = (uint64_t)1 << plan->program.group_shift;
    for (int axis = 0; axis < view->rank; axis++)
        if (view->axes[axis].stride != 1 && view->axes[axis].stride % per_group != 0)
            return false;
    const struct columns columns = view_columns(view);
    return plan->cost == 1 && !plan->overlay.is_used && columns.height >= QUICK_COLUMN_HEIGHT &&
           columns.across >= per_group;
}

bool plan_follow_array(struct plan *plan, const int64_t *strides)
{
    struct view row_major = plan->row_major_view;
    if (plan->count == 0 || !plan_suits_columns(plan) ||
        !reorder_view(plan, plan->row_major_strides, strides, &row_major))
        return false;
    if (!is_column_major(&row_major) && !has_quick_columns(plan, &row_major))
        return false;
    plan->row_major_view = row_major;
    reorder_view(plan, plan->strides, strides, &plan->view);
    plan->rank = 1;
    plan->shape[0] = plan->count;
    return true;
}
