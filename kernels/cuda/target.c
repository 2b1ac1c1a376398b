/* Work on a caller's memory and stream. CUDA's handles for the default streams, 0, 1 (legacy) and
 * 2 (per thread), are streams like any other here. */
#include "kernels/cuda/gpu.h"

/* A kernel that wrote to a wrong address would end CUDA for the whole process. */
static bool check_address(struct gpu *gpu, const uint8_t *address, struct error *error)
{
    struct cudaPointerAttributes found;
    if (!GPU_CALL(gpu, error, cudaPointerGetAttributes, &found, address))
        return false;
    if (found.type == cudaMemoryTypeManaged)
        return true;
    if (found.type != cudaMemoryTypeDevice)
        return fail_key(error, "out",
                        "is not all in the memory of %s: %p is the host's, or is not "
                        "allocated",
                        gpu->device.name, (const void *)address);
    if (found.device != gpu->device.ordinal)
        return fail_key(error, "out", "is in the memory of cuda:%d, not of %s", found.device,
                        gpu->device.name);
    return true;
}

static bool check(struct gpu *gpu, const struct target *target, uint64_t length, bool must_wait,
                  struct error *error)
{
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (!GPU_CALL(gpu, error, cudaStreamIsCapturing, target->stream, &capture))
        return false;
    if (capture == cudaStreamCaptureStatusNone)
        return check_address(gpu, target->memory, error) &&
               check_address(gpu, target->memory + length - 1, error);
    if (must_wait)
        return fail_key(error, "generator",
                        "this generator waits for the stream, so a CUDA graph cannot capture it");
    return true; /* memory that a graph allocates does not exist until the graph runs */
}

bool target_check(struct device *device, const struct target *target, uint64_t length,
                  bool must_wait, struct error *error)
{
    struct saved_context saved;
    const bool ok = gpu_context_push(device, &saved, error) &&
                    check((struct gpu *)device, target, length, must_wait, error);
    return gpu_context_pop(&saved, ok);
}
