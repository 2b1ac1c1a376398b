/* A GPU's kernels write a strided array in place. A sequence has no kernel that could, so it is
 * made in dense pieces, and each piece is then moved to its places. */
#include "kernels/engine/strided_gpu.h"

/* Checks the array from its lowest byte to its highest. */
static bool check_array(struct tensor *tensor, const struct layout *layout,
                        const struct target *target, struct error *error)
{
    const struct reach reach = layout_reach(layout, tensor->plan.dtype->size);
    struct target lowest = *target;
    lowest.memory += reach.lowest;
    return tensor_check_target(tensor, &lowest, reach.bytes, error);
}

/* For rows so long that a launch for each costs less than a second pass over them. */
static bool fill_rows(struct tensor *tensor, const struct layout *layout, uint64_t first,
                      uint64_t count, const struct target *target, struct error *error)
{
    const uint64_t size = tensor->plan.dtype->size, row = layout->axes[0].extent;
    for (const uint64_t end = first + count; first < end;) {
        const uint64_t run = min_u64(end - first, row - first % row);
        struct target part = *target;
        part.memory += layout_place(layout, first);
        if (!tensor_fill(tensor, first * size, run * size, &part, error))
            return false;
        first += run;
    }
    return true;
}

static bool fill_pieces(struct tensor *tensor, const struct strided_fill *whole,
                        struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    if (whole->target->kind == TARGET_DEVICE_STREAM &&
        !device->gpu->synchronize(device, whole->target->stream, error))
        return false;
    const struct target array = {.kind = TARGET_DEVICE, .memory = whole->target->memory};
    const struct target dense = {.kind = TARGET_DEVICE, .memory = device->piece};
    struct strided_fill piece = *whole;
    piece.target = &array;
    piece.from = device->piece;
    bool ok = true;
    for (uint64_t left = whole->count; ok && left > 0; left -= piece.count) {
        piece.count = min_u64(left, device->piece_bytes / size);
        pthread_mutex_lock(&device->piece_lock);
        ok = tensor_fill(tensor, piece.first * size, piece.count * size, &dense, error) &&
             device->gpu->launch_strided(device, &piece, error);
        pthread_mutex_unlock(&device->piece_lock);
        piece.first += piece.count;
    }
    return ok;
}

bool fill_strided_gpu(struct tensor *tensor, const struct layout *layout, uint64_t first,
                      uint64_t count, const struct target *target, struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    const struct strided_fill job = {
        .plan = &tensor->plan, .layout = layout, .target = target, .first = first, .count = count};
    if (!check_array(tensor, layout, target, error))
        return false;
    if (tensor_has_random_access(tensor)) {
        device->fills_begun++;
        const bool ok = device->gpu->launch_strided(device, &job, error);
        return device_fill_ended(device, count * size, ok);
    }
    if (layout->axes[0].stride == (int64_t)size &&
        layout->axes[0].extent * size >= device->piece_bytes)
        return fill_rows(tensor, layout, first, count, target, error);
    return fill_pieces(tensor, &job, error);
}
