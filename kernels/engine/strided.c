#include "kernels/engine/strided.h"

#include <inttypes.h>

#include "kernels/cpu/scatter.h"
#include "kernels/engine/reader.h"

/* The device's other threads make the next spans while this one copies. */
static bool scatter_span(void *context, uint64_t offset, struct span span, struct error *error)
{
    (void)error;
    const struct strided_fill *job = context;
    const size_t size = job->plan->dtype->size;
    scatter(job->layout, size, offset / size, span.length / size, span.data, job->target->memory);
    return true;
}

bool tensor_check_array(struct tensor *tensor, const struct strided_fill *job, struct error *error)
{
    const struct reach reach = layout_reach(job->layout, tensor->plan.dtype->size);
    struct target lowest = *job->target;
    lowest.memory += reach.lowest;
    return tensor_check_target(tensor, &lowest, reach.bytes, error);
}

/* For rows so long that a launch for each costs less than a second pass over them. */
static bool fill_rows(struct tensor *tensor, const struct strided_fill *job, struct error *error)
{
    const uint64_t size = tensor->plan.dtype->size, row = job->layout->axes[0].extent;
    for (uint64_t first = job->first, end = first + job->count; first < end;) {
        const uint64_t run = min_u64(end - first, row - first % row);
        struct target target = *job->target;
        target.memory += layout_place(job->layout, first);
        if (!tensor_fill(tensor, first * size, run * size, &target, error))
            return false;
        first += run;
    }
    return true;
}

static bool fill_through_scratch(struct tensor *tensor, const struct strided_fill *job,
                                 struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    if (job->target->kind == TARGET_DEVICE_STREAM &&
        !device->gpu->synchronize(device, job->target->stream, error))
        return false;
    const struct target array = {.kind = TARGET_DEVICE, .memory = job->target->memory};
    const struct target dense = {.kind = TARGET_DEVICE, .memory = device->scratch};
    struct strided_fill chunk = *job;
    chunk.target = &array;
    chunk.from = device->scratch;
    bool ok = true;
    for (uint64_t left = job->count; ok && left > 0; left -= chunk.count) {
        chunk.count = min_u64(left, device->scratch_bytes / size);
        pthread_mutex_lock(&device->scratch_lock);
        ok = tensor_fill(tensor, chunk.first * size, chunk.count * size, &dense, error) &&
             device->gpu->launch_strided(device, &chunk, error);
        pthread_mutex_unlock(&device->scratch_lock);
        chunk.first += chunk.count;
    }
    return ok;
}

/* A GPU's kernels write a strided array in place. A sequence has no kernel, so it fills whole rows,
 * or fills the device's scratch memory, from which a kernel moves the elements. */
static bool fill_on_gpu(struct tensor *tensor, const struct strided_fill *job, struct error *error)
{
    struct device *device = tensor->device;
    const struct layout *layout = job->layout;
    const size_t size = tensor->plan.dtype->size;
    if (!tensor_check_array(tensor, job, error))
        return false;
    if (tensor_has_random_access(tensor)) {
        device->fills_begun++;
        const bool ok = device->gpu->launch_strided(device, job, error);
        return device_fill_ended(device, job->count * size, ok);
    }
    if (layout->axes[0].stride == (int64_t)size &&
        layout->axes[0].extent * size >= device->scratch_bytes)
        return fill_rows(tensor, job, error);
    return fill_through_scratch(tensor, job, error);
}

bool tensor_fill_strided(struct tensor *tensor, const struct layout *layout, uint64_t first,
                         uint64_t count, const struct target *target, struct error *error)
{
    const struct plan *plan = &tensor->plan;
    const size_t size = plan->dtype->size;
    if (first > plan->count || count > plan->count - first)
        return fail(error, STATUS_INVALID,
                    "%" PRIu64 " elements from position %" PRIu64
                    " do not lie within the tensor's %" PRIu64,
                    count, first, plan->count);
    if (count == 0)
        return true;
    if (layout_is_dense(layout, plan)) {
        struct target dense = *target;
        dense.memory += first * size;
        return tensor_fill(tensor, first * size, count * size, &dense, error);
    }
    struct strided_fill job = {
        .plan = plan, .layout = layout, .target = target, .first = first, .count = count};
    if (target->kind != TARGET_HOST)
        return fill_on_gpu(tensor, &job, error);
    return tensor_stream(tensor, first * size, count * size, STRIDED_SPAN_BYTES, scatter_span, &job,
                         error);
}
