/* Shared device memory. A handle cannot be revoked, so an allocation is never used twice. */
#include <string.h>

#include "kernels/cuda/gpu.h"

/* New memory holds whatever its last owner left. */
static bool zero_padding(struct gpu *gpu, const struct shared *shared, struct error *error)
{
    const size_t padding = device_pages(&gpu->device, shared->bytes) - shared->bytes;
    if (padding == 0)
        return true;
    struct gpu_slab *own = (struct gpu_slab *)device_take_slab(&gpu->device);
    bool queued = GPU_CALL(gpu, error, cudaMemsetAsync, shared->memory + shared->bytes, 0, padding,
                           own->stream);
    return gpu_finish(gpu, own, queued, NULL, 0, error);
}

static bool share(struct device *device, struct shared *shared, struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    cudaIpcMemHandle_t handle;
    void *memory = NULL;
    _Static_assert(sizeof handle == sizeof shared->handle, "the protocol fixes the size");
    if (!GPU_CALL(gpu, error, cudaMalloc, &memory, device_pages(device, shared->bytes)))
        return false;
    shared->memory = memory;
    shared->fd = -1;
    if (!zero_padding(gpu, shared, error) ||
        !GPU_CALL(gpu, error, cudaIpcGetMemHandle, &handle, memory)) {
        ipc_unshare(device, shared);
        return false;
    }
    memcpy(shared->handle, &handle, sizeof handle);
    return true;
}

bool ipc_share(struct device *device, struct shared *shared, struct error *error)
{
    struct saved_context saved;
    const bool ok = gpu_context_push(device, &saved, error) && share(device, shared, error);
    return gpu_context_pop(&saved, ok);
}

void ipc_unshare(struct device *device, struct shared *shared)
{
    struct gpu *gpu = (struct gpu *)device;
    struct error error;
    struct saved_context saved;
    bool ok = gpu_context_push(device, &saved, &error);
    ok &= GPU_CALL(gpu, &error, cudaFree, shared->memory);
    if (!gpu_context_pop(&saved, ok) && !device->lost)
        log_message(&device->log, "%s", error.detail);
}
