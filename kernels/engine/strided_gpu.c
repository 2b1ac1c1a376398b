/* A GPU makes a strided array in dense pieces, and a second kernel moves each to its places. All of
 * it, the scratch memory's life included, is queued on one stream. */
#include "kernels/engine/strided_gpu.h"

/* Checks the array from its lowest byte to its highest. */
static bool check_array(struct tensor *tensor, const struct layout *layout,
                        const struct target *target, struct error *error)
{
    struct target lowest = *target;
    uint64_t span = tensor->plan.dtype->size;
    for (int axis = 0; axis < layout->rank; axis++) {
        const int64_t reach = (int64_t)(layout->axes[axis].extent - 1) * layout->axes[axis].stride;
        if (reach < 0) {
            lowest.memory += reach;
            span += (uint64_t)-reach;
        } else {
            span += (uint64_t)reach;
        }
    }
    return tensor_check_target(tensor, &lowest, span, error);
}

/* For rows so long that a launch for each costs less than a second pass over them. */
static bool fill_rows(struct tensor *tensor, const struct layout *layout, uint64_t first,
                      uint64_t count, const struct target *target, struct error *error)
{
    const uint64_t size = tensor->plan.dtype->size, row = layout->axes[0].extent;
    for (const uint64_t end = first + count; first < end;) {
        const uint64_t run = least_of(end - first, row - first % row);
        struct target part = *target;
        part.memory += layout_place(layout, first);
        if (!tensor_fill(tensor, first * size, run * size, &part, error))
            return false;
        first += run;
    }
    return true;
}

static bool fill_pieces(struct tensor *tensor, const struct layout *layout, uint64_t first,
                        uint64_t count, const struct target *target, struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    const uint64_t per_piece = least_of(count, device->piece_bytes / size);
    struct target scratch;
    if (!device->gpu->open_scratch(device, target, per_piece * size, &scratch, error))
        return false;
    bool ok = true;
    for (uint64_t done = 0; ok && done < count; done += per_piece) {
        const struct scatter piece = {
            .out = target->memory,
            .layout = layout,
            .element_bytes = size,
            .first = first + done,
            .count = least_of(per_piece, count - done),
        };
        ok = tensor_fill(tensor, piece.first * size, piece.count * size, &scratch, error) &&
             device->gpu->scatter(device, &scratch, &piece, error);
    }
    struct error later; /* the first failure is the one to report */
    ok &= device->gpu->close_scratch(device, &scratch, ok ? error : &later);
    if (ok && target->kind == TARGET_DEVICE)
        return device->gpu->synchronize(device, scratch.stream, error);
    return ok;
}

bool fill_strided_gpu(struct tensor *tensor, const struct layout *layout, uint64_t first,
                      uint64_t count, const struct target *target, struct error *error)
{
    const size_t size = tensor->plan.dtype->size;
    if (!check_array(tensor, layout, target, error))
        return false;
    if (layout->axes[0].stride == (int64_t)size &&
        layout->axes[0].extent * size >= tensor->device->piece_bytes)
        return fill_rows(tensor, layout, first, count, target, error);
    return fill_pieces(tensor, layout, first, count, target, error);
}
