/* A GPU as a device: its streams and staging buffers. */
#include "kernels/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/cuda.h"
#include "kernels/cuda/kernels.h"

#define SLAB_BYTES ((size_t)2 << 20)
#define BLOCKS_PER_SM 64 /* several waves, so that the last one costs little */

static bool queue_result(struct gpu *gpu, const struct gpu_slab *own, size_t bytes,
                         struct error *error)
{
    return (bytes == 0 || GPU_CALL(gpu, error, cudaMemcpyAsync, own->slab.data, own->device_memory,
                                   bytes, cudaMemcpyDeviceToHost, own->stream)) &&
           GPU_CALL(gpu, error, cudaEventRecord, own->done, own->stream);
}

/* A slab always uses the same stream, so whatever a failed or cancelled fill left queued is over
 * before the slab's next fill begins. */
static bool gpu_submit(struct device *device, struct slab *slab, struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    const struct gpu_slab *own = (struct gpu_slab *)slab;
    struct saved_context saved;
    const bool ok = gpu_context_push(device, &saved, error) &&
                    gpu_launch(gpu, slab->plan, slab->first, slab->count, own->device_memory,
                               own->stream, error) &&
                    queue_result(gpu, own, slab->count * slab->plan->dtype->size, error);
    return gpu_context_pop(&saved, ok);
}

static bool gpu_wait(struct device *device, struct slab *slab, struct error *error)
{
    const struct gpu_slab *own = (struct gpu_slab *)slab;
    struct saved_context saved;
    job_pause();
    const bool ok = gpu_context_push(device, &saved, error) &&
                    GPU_CALL((struct gpu *)device, error, cudaEventSynchronize, own->done);
    return gpu_context_pop(&saved, ok);
}

/* A queued kernel has its own copy of the plan, so there is nothing to wait for. */
static void gpu_cancel(struct device *device, struct slab *slab)
{
    (void)device;
    (void)slab;
}

bool gpu_finish(struct gpu *gpu, struct gpu_slab *own, bool queued, uint8_t *out, size_t bytes,
                struct error *error)
{
    bool ok = queued && queue_result(gpu, own, bytes, error) &&
              GPU_CALL(gpu, error, cudaEventSynchronize, own->done);
    if (ok && bytes > 0)
        memcpy(out, own->slab.data, bytes);
    device_give_slab(&gpu->device, &own->slab);
    return ok;
}

static bool gpu_fill(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
                     uint8_t *out, struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    const size_t size = plan->dtype->size, per_slab = SLAB_BYTES / size;
    struct saved_context saved;
    bool ok = gpu_context_push(device, &saved, error);
    for (uint64_t done = 0; ok && done < count; done += per_slab) {
        const uint64_t batch = min_u64(per_slab, count - done);
        struct gpu_slab *own = (struct gpu_slab *)device_take_slab(device);
        ok = gpu_launch(gpu, plan, first + done, batch, own->device_memory, own->stream, error);
        ok = gpu_finish(gpu, own, ok, out + done * size, batch * size, error);
    }
    return gpu_context_pop(&saved, ok);
}

/* A caller's stream, or for a target without one, a slab for its stream and its event. */
struct queue {
    cudaStream_t stream;
    struct gpu_slab *own;
};

static struct queue queue_open(struct device *device, const struct target *target)
{
    if (target->kind == TARGET_DEVICE_STREAM)
        return (struct queue){.stream = target->stream};
    struct gpu_slab *own = (struct gpu_slab *)device_take_slab(device);
    return (struct queue){.stream = own->stream, .own = own};
}

static bool queue_close(struct gpu *gpu, struct queue queue, bool queued, struct error *error)
{
    return queue.own ? gpu_finish(gpu, queue.own, queued, NULL, 0, error) : queued;
}

static bool gpu_launch_to(struct device *device, const struct plan *plan, uint64_t offset,
                          uint64_t length, const struct target *target, struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    const struct queue queue = queue_open(device, target);
    struct saved_context saved;
    const bool queued =
        gpu_context_push(device, &saved, error) &&
        gpu_launch_bytes(gpu, plan, offset, length, target->memory, queue.stream, error);
    return gpu_context_pop(&saved, queue_close(gpu, queue, queued, error));
}

static bool gpu_launch_to_array(struct device *device, const struct strided_fill *job,
                                struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    const struct queue queue = queue_open(device, job->target);
    struct saved_context saved;
    const bool queued = gpu_context_push(device, &saved, error) &&
                        gpu_launch_strided(gpu, job, queue.stream, error);
    return gpu_context_pop(&saved, queue_close(gpu, queue, queued, error));
}

static void gpu_release(struct device *device, void (*destroy)(void *object), void *object)
{
    struct saved_context saved;
    struct error ignored;
    gpu_context_push(device, &saved, &ignored);
    destroy(object);
    gpu_context_pop(&saved, true);
}

static bool gpu_synchronize(struct device *device, void *stream, struct error *error)
{
    struct saved_context saved;
    const bool ok = gpu_context_push(device, &saved, error) &&
                    GPU_CALL((struct gpu *)device, error, cudaStreamSynchronize, stream);
    return gpu_context_pop(&saved, ok);
}

static bool gpu_on_stream(struct device *device, stream_job *job, void *context, uint8_t *out,
                          size_t bytes, struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    struct gpu_slab *own = (struct gpu_slab *)device_take_slab(device);
    struct saved_context saved;
    bool queued = gpu_context_push(device, &saved, error) &&
                  job(context, own->stream, own->device_memory, error);
    if (!queued) /* a library's status does not say whether the GPU is lost */
        gpu_examine(gpu);
    return gpu_context_pop(&saved, gpu_finish(gpu, own, queued, out, bytes, error));
}

static bool gpu_upload(struct device *device, uint8_t *to, const uint8_t *from, size_t bytes,
                       struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    struct gpu_slab *own = (struct gpu_slab *)device_take_slab(device);
    struct saved_context saved;
    /* A cancelled fill may still be about to write the pinned buffer. */
    bool queued = gpu_context_push(device, &saved, error) &&
                  GPU_CALL(gpu, error, cudaStreamSynchronize, own->stream);
    if (queued) {
        memcpy(own->slab.data, from, bytes);
        queued = GPU_CALL(gpu, error, cudaMemcpyAsync, to, own->slab.data, bytes,
                          cudaMemcpyHostToDevice, own->stream);
    }
    return gpu_context_pop(&saved, gpu_finish(gpu, own, queued, NULL, 0, error));
}

static bool gpu_download(struct device *device, uint8_t *to, const uint8_t *from, size_t bytes,
                         struct error *error)
{
    struct gpu *gpu = (struct gpu *)device;
    struct gpu_slab *own = (struct gpu_slab *)device_take_slab(device);
    struct saved_context saved;
    const bool queued = gpu_context_push(device, &saved, error) &&
                        GPU_CALL(gpu, error, cudaMemcpyAsync, own->device_memory, from, bytes,
                                 cudaMemcpyDeviceToDevice, own->stream);
    return gpu_context_pop(&saved, gpu_finish(gpu, own, queued, to, bytes, error));
}

static void gpu_after_fork(struct device *device)
{
    device->inherited = true;
    device_reset_slabs(device);
}

static void free_pool(struct gpu *gpu)
{
    struct device *device = &gpu->device;
    struct error error;
    struct saved_context saved = {0};
    device->passed_self_test = false; /* a probe would use what is being freed */
    bool ok = !gpu->streams[0] || gpu_context_push(device, &saved, &error);
    for (size_t k = 0; k < GPU_STREAMS && gpu->streams[k]; k++) {
        ok &= GPU_CALL(gpu, &error, cudaStreamSynchronize, gpu->streams[k]);
        ok &= GPU_CALL(gpu, &error, cudaStreamDestroy, gpu->streams[k]);
    }
    for (struct gpu_slab *own = gpu->slabs; own < gpu->slabs + COUNT_OF(gpu->slabs); own++) {
        ok &= !own->done || GPU_CALL(gpu, &error, cudaEventDestroy, own->done);
        ok &= !own->device_memory || GPU_CALL(gpu, &error, cudaFree, own->device_memory);
        ok &= !own->slab.data || GPU_CALL(gpu, &error, cudaFreeHost, own->slab.data);
    }
    ok &= !device->scratch || GPU_CALL(gpu, &error, cudaFree, device->scratch);
    if (!gpu_context_pop(&saved, ok) && !device->lost)
        log_message(&device->log, "%s", error.detail);
}

static void gpu_close(struct device *device)
{
    if (!device->inherited) /* else it is the parent's */
        free_pool((struct gpu *)device);
    free(device);
}

static const struct backend gpu_backend = {
    .fill = gpu_fill,
    .submit = gpu_submit,
    .wait = gpu_wait,
    .cancel = gpu_cancel,
    .share = ipc_share,
    .unshare = ipc_unshare,
    .after_fork = gpu_after_fork,
    .close = gpu_close,
};

static const struct gpu_operations gpu_operations = {
    .launch = gpu_launch_to,
    .launch_strided = gpu_launch_to_array,
    .check = target_check,
    .release = gpu_release,
    .synchronize = gpu_synchronize,
    .on_stream = gpu_on_stream,
    .upload = gpu_upload,
    .download = gpu_download,
};

static bool create_slab(struct gpu *gpu, struct gpu_slab *own, struct error *error)
{
    void *pinned = NULL;
    if (!GPU_CALL(gpu, error, cudaMallocHost, &pinned, SLAB_BYTES))
        return false;
    own->slab.data = pinned;
    device_give_slab(&gpu->device, &own->slab);
    /* Without blocking sync, a waiting thread spins on a core. */
    return GPU_CALL(gpu, error, cudaMalloc, &own->device_memory, SLAB_BYTES) &&
           GPU_CALL(gpu, error, cudaEventCreateWithFlags, &own->done,
                    cudaEventBlockingSync | cudaEventDisableTiming);
}

static bool create_pool(struct gpu *gpu, struct error *error)
{
    gpu_note_context(gpu);
    for (size_t k = 0; k < GPU_STREAMS; k++)
        if (!GPU_CALL(gpu, error, cudaStreamCreateWithFlags, &gpu->streams[k],
                      cudaStreamNonBlocking))
            return false;
    for (size_t k = 0; k < COUNT_OF(gpu->slabs); k++) {
        gpu->slabs[k].stream = gpu->streams[k % GPU_STREAMS];
        if (!create_slab(gpu, &gpu->slabs[k], error))
            return false;
    }
    gpu->device.slab_bytes = SLAB_BYTES;
    gpu->device.scratch_bytes = SLAB_BYTES;
    gpu->device.look_ahead = 2;
    gpu->device.reserve = 4;
    return GPU_CALL(gpu, error, cudaMalloc, (void **)&gpu->device.scratch, SLAB_BYTES);
}

static bool describe(struct gpu *gpu, struct error *error)
{
    struct cudaDeviceProp properties;
    if (!GPU_CALL(gpu, error, cudaGetDeviceProperties, &properties, gpu->device.ordinal) ||
        !GPU_CALL(gpu, error, gpu_get_uuid, gpu->device.uuid, gpu->device.ordinal))
        return false;
    snprintf(gpu->device.model, sizeof gpu->device.model, "%s", properties.name);
    gpu->device.shareable_bytes = properties.totalGlobalMem / 2;
    /* Smaller allocations can share a page, and a handle to one would expose its neighbours. */
    gpu->device.page_bytes = (size_t)2 << 20;
    gpu->grid.blocks = (unsigned)properties.multiProcessorCount * BLOCKS_PER_SM;
    gpu->grid.threads = MAX_BLOCK_THREADS;
    return true;
}

struct device *cuda_open(int ordinal, struct error *error)
{
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        fail_memory(error);
        return NULL;
    }
    device_init(&gpu->device, &gpu_backend, DEVICE_CUDA, ordinal);
    gpu->device.gpu = &gpu_operations;
    struct saved_context saved;
    const bool ok = gpu_context_push(&gpu->device, &saved, error) && describe(gpu, error) &&
                    create_pool(gpu, error) && gpu_load_kernels(gpu, error);
    if (!gpu_context_pop(&saved, ok)) {
        device_close(&gpu->device);
        return NULL;
    }
    return &gpu->device;
}
