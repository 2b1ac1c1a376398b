/* Launches an overlay's kernels. */
#include "kernels/cuda/fill.h"

struct point overlay_stride(const struct plan *plan, int axis)
{
    const struct overlay *overlay = &plan->overlay;
    const int last = plan->spec.rank - 1;
    if (!overlay->is_used)
        return (struct point){0};
    struct point stride = {.row_major = 1};
    if (axis < last)
        stride.row_major = plan->row_major_strides[axis] << overlay->is_of_pairs;
    if (overlay->triangle.is_used && axis == last)
        stride.diagonal = 1;
    if (overlay->triangle.is_used && axis == last - 1)
        stride.diagonal = UINT64_MAX;
    return stride;
}

/* Pairs take a launch for each half of their bytes. The numbers of one half are not consecutive, so
 * each is a row by itself. */
static bool launch_rows(const struct fill *fill, struct lattice rows, const void *context)
{
    const struct point *along = context;
    struct launch launch = {.overlay = fill->plan->overlay};
    const bool is_random = launch.overlay.specials.count > 0 || is_sparse(&launch.overlay);
    const cuda_kernel kernel = is_random ? overlay_kernel : triangle_kernel;
    struct lattice_axis row = {.extent = 1};
    if (!launch.overlay.is_of_pairs)
        row = lattice_take_axis(&rows, *along);
    for (uint32_t half = 0; half <= launch.overlay.is_of_pairs; half++) {
        launch.chunks.half = half;
        if (!fill_start_chunks(fill, kernel, &launch, rows, row, 1))
            return false;
        rows.start = point_after(rows.start, *along, 1);
    }
    return true;
}

bool launch_overlay(const struct fill *fill)
{
    const struct plan *plan = fill->plan;
    const int last = plan->spec.rank - 1;
    const struct point along = overlay_stride(plan, last);
    struct point units[MAX_RANK] = {0};
    for (int axis = 0; axis <= last; axis++)
        units[axis] = overlay_stride(plan, axis);
    if (plan->overlay.is_of_pairs)
        units[last] = point_after(along, along, 1);
    const struct lattice whole = fill_lattice(fill, units);
    return fill_each_part(fill, &whole, launch_rows, &along);
}
