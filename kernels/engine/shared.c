#include "kernels/engine/shared.h"

#include "kernels/cpu/cpu.h"

/* The bytes filled between two checks that the job is wanted: some tens of milliseconds at most. */
#define CPU_STEP_BYTES ((uint64_t)128 << 20)
#define GPU_STEP_BYTES ((uint64_t)4 << 30)

bool shared_create(struct device *device, struct shared *shared, struct error *error)
{
    shared->device = device;
    shared->fd = -1;
    return shared->bytes == 0 || device->backend->share(device, shared, error);
}

bool shared_write(struct shared *shared, uint64_t offset, struct span span, struct error *error)
{
    struct device *device = shared->device;
    if (device->gpu)
        return device->gpu->upload(device, shared->memory + offset, span.data, span.length, error);
    return memfd_write(shared, offset, span.data, span.length, error);
}

/* Where a tensor begins. */
struct place {
    struct shared *shared;
    uint64_t offset;
};

static bool write_span(void *context, uint64_t offset, struct span span, struct error *error)
{
    const struct place *place = context;
    return shared_write(place->shared, place->offset + offset, span, error);
}

static bool fill_range(struct place place, struct tensor *tensor, uint64_t offset, uint64_t length,
                       struct error *error)
{
    const struct shared *shared = place.shared;
    if (shared->fd >= 0 || tensor->device != shared->device)
        return tensor_stream(tensor, offset, length, SHARED_WRITE_BYTES, write_span, &place, error);
    const struct target target = {
        .kind = tensor->device->gpu ? TARGET_DEVICE : TARGET_HOST,
        .memory = shared->memory + place.offset + offset,
    };
    return tensor_fill(tensor, offset, length, &target, error);
}

bool shared_fill(struct shared *shared, uint64_t offset, struct tensor *tensor, struct error *error)
{
    const struct place place = {.shared = shared, .offset = offset};
    const uint64_t bytes = tensor->plan.bytes;
    const uint64_t worth = tensor->device->gpu ? GPU_STEP_BYTES : CPU_STEP_BYTES;
    const uint64_t step = plan_elements_worth(&tensor->plan, worth) * tensor->plan.dtype->size;
    for (uint64_t done = 0; done < bytes; done += step) {
        if (!job_is_wanted(error) ||
            !fill_range(place, tensor, done, min_u64(step, bytes - done), error))
            return false;
    }
    return true;
}

bool shared_freeze(struct shared *shared, struct error *error)
{
    return shared->bytes == 0 || memfd_freeze(shared, error);
}

void shared_destroy(struct shared *shared)
{
    if (shared->bytes > 0)
        shared->device->backend->unshare(shared->device, shared);
}
