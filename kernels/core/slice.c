/* NumPy's basic slicing, and the views that result. */
#include "kernels/core/plan.h"

#include <inttypes.h>
#include <string.h>

#include "kernels/core/generator.h"

static const struct slice whole_axis = {.kind = SLICE_RANGE, .step = 1};

/* Leaves one slice for each axis. */
static bool expand(struct spec *spec, int rank, struct error *error)
{
    int ellipsis = spec->slice_count, named = 0;
    for (int at = 0; at < spec->slice_count; at++) {
        if (spec->slices[at].kind != SLICE_ELLIPSIS)
            named++;
        else if (ellipsis == spec->slice_count)
            ellipsis = at;
        else
            return fail_key(error, "slice", "can hold only one '...'");
    }
    if (named > rank)
        return fail_key(error, "slice", "names %d axes, but the shape has %d", named, rank);
    int after = named - ellipsis;
    if (after > 0)
        memmove(&spec->slices[rank - after], &spec->slices[ellipsis + 1],
                (size_t)after * sizeof spec->slices[0]);
    for (int axis = ellipsis; axis < rank - after; axis++)
        spec->slices[axis] = whole_axis;
    spec->slice_count = rank;
    return true;
}

/* A negative position counts from the end. The result is from 0 to the extent. */
static int64_t clip(int64_t position, int64_t extent)
{
    if (position < -extent)
        return 0;
    if (position < 0)
        return position + extent;
    return position < extent ? position : extent;
}

/* Gives slices that select the same positions the same start, stop and step. */
static bool resolve(struct slice *slice, int axis, int64_t extent, struct error *error)
{
    if (slice->kind == SLICE_INDEX) {
        if (slice->start < -extent || slice->start >= extent)
            return fail_key(error, "slice",
                            "index %" PRId64 " is outside axis %d, whose extent is %" PRId64,
                            slice->start, axis, extent);
        int64_t index = clip(slice->start, extent);
        *slice = (struct slice){
            .kind = SLICE_INDEX,
            .has_start = true,
            .has_stop = true,
            .start = index,
            .stop = index + 1,
            .step = 1,
        };
        return true;
    }
    slice->start = slice->has_start ? clip(slice->start, extent) : 0;
    slice->stop = slice->has_stop ? clip(slice->stop, extent) : extent;
    int64_t count = (int64_t)slice_length(slice);
    int64_t start = count > 0 ? slice->start : 0, step = count > 1 ? slice->step : 1;
    *slice = (struct slice){
        .kind = SLICE_RANGE,
        .has_start = true,
        .has_stop = true,
        .start = start,
        .stop = start + (count - 1) * step + 1,
        .step = step,
    };
    return true;
}

static void make_view(const struct plan *plan, const uint64_t *strides, struct view *view)
{
    const struct spec *spec = &plan->spec;
    *view = (struct view){0};
    for (int k = 0; k < plan->whole_rank && plan->count > 0; k++) {
        int axis = spec->column_major ? k : plan->whole_rank - 1 - k;
        const struct slice *slice = &spec->slices[axis];
        view->start += (uint64_t)slice->start * strides[axis];
        view_add_axis(view, slice_length(slice), (uint64_t)slice->step * strides[axis]);
    }
    view_finish(view);
}

static void make_views(struct plan *plan)
{
    uint64_t row_major[MAX_RANK], stride = 1;
    for (int axis = plan->whole_rank - 1; axis >= 0; axis--) {
        row_major[axis] = stride;
        stride *= plan->whole_shape[axis];
    }
    make_view(plan, row_major, &plan->row_major_view);
    make_view(plan, plan->quant.is_used ? row_major : plan->strides, &plan->view);
}

bool plan_slice(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (!expand(spec, plan->whole_rank, error))
        return false;
    plan->rank = 0;
    plan->count = 1;
    for (int axis = 0; axis < plan->whole_rank; axis++) {
        struct slice *slice = &spec->slices[axis];
        if (!resolve(slice, axis, (int64_t)plan->whole_shape[axis], error))
            return false;
        plan->count *= slice_length(slice);
        if (slice->kind == SLICE_RANGE)
            plan->shape[plan->rank++] = slice_length(slice);
    }
    plan->bytes = plan->count * plan->dtype->size;
    make_views(plan);
    return true;
}

static void swap_last_two(uint64_t *axes, int rank)
{
    const uint64_t last = axes[rank - 1];
    axes[rank - 1] = axes[rank - 2];
    axes[rank - 2] = last;
}

bool plan_transpose(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    const int rank = plan->rank;
    if (plan->quant.is_used || plan->overlay.is_used || plan->run_cost > 0 ||
        !spec->generator->has_layers)
        return fail_key(error, "transposed",
                        "takes a simple dist such as normal or uniform, from generator philox, "
                        "with no quant, overlay or packed dtype");
    if (rank < 2 || rank != plan->whole_rank || plan->count != plan->whole_count)
        return fail_key(error, "transposed", "takes a tensor of two axes or more, with no slice");
    const struct slice last = spec->slices[rank - 1];
    spec->slices[rank - 1] = spec->slices[rank - 2];
    spec->slices[rank - 2] = last;
    swap_last_two(plan->shape, rank);
    swap_last_two(plan->whole_shape, rank);
    swap_last_two(plan->strides, rank);
    swap_last_two(plan->row_major_strides, rank);
    make_view(plan, plan->row_major_strides, &plan->row_major_view);
    make_view(plan, plan->strides, &plan->view);
    return true;
}
