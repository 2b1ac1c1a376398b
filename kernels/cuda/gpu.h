/* Inside the CUDA back end. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/core/device.h"
#include "kernels/cuda/kernels.h"

#define GPU_STREAMS 8

/* A pinned staging buffer, and the device memory that is copied to it. Each stream has two. */
struct gpu_slab {
    struct slab slab; /* first */
    void *device_memory;
    cudaStream_t stream;
    cudaEvent_t done;
};

/* What a large launch aims for. */
struct grid {
    unsigned blocks, threads;
};

struct gpu {
    struct device device; /* first */
    void *context;        /* the driver's handle of its primary context */
    struct grid grid;
    cudaStream_t streams[GPU_STREAMS];
    struct gpu_slab slabs[2 * GPU_STREAMS];
};

/* Turns a failure into an error that names the call, and notes when the GPU is lost. */
bool gpu_check(struct gpu *gpu, cudaError_t result, const char *call, struct error *error);
#define GPU_CALL(gpu, error, function, ...) gpu_check(gpu, function(__VA_ARGS__), #function, error)

/* The UUID by which clients know a GPU. Under MIG, cudaDeviceProp's may be the whole card's. */
cudaError_t gpu_get_uuid(uint8_t uuid[UUID_BYTES], int ordinal);

/* After a failure whose cause is unknown: marks the GPU lost if it can no longer run a kernel. */
void gpu_examine(struct gpu *gpu);

/* Makes the GPU the calling thread's. This comes before any other call, or CUDA would make a
 * context on the first GPU, chosen or not. */
bool gpu_enter(struct device *device, struct error *error);

/* The calling thread's CUDA state, from before gpu_context_push. */
struct saved_context {
    void *context; /* NULL if it had none */
    int capture_mode;
    bool knows_context, knows_mode;
};

/* Makes the GPU current for one operation. Always call gpu_context_pop, even after a failure: it
 * restores the thread's state, and returns `ok`. */
bool gpu_context_push(struct device *device, struct saved_context *saved, struct error *error);
bool gpu_context_pop(struct saved_context *saved, bool ok);
/* Notes the GPU's context, while the GPU is being opened. */
void gpu_note_context(struct gpu *gpu);

/* Gives back a slab from device_take_slab. If its work was `queued`, first waits for the work and
 * copies `bytes` of the slab's device memory to `out`. */
bool gpu_finish(struct gpu *gpu, struct gpu_slab *own, bool queued, uint8_t *out, size_t bytes,
                struct error *error);

/* Queues the kernels that write `count` elements to any address in device memory. */
bool gpu_launch(struct gpu *gpu, const struct plan *plan, uint64_t first, uint64_t count, void *out,
                cudaStream_t stream, struct error *error);
/* The same for any bytes of the output. */
bool gpu_launch_bytes(struct gpu *gpu, const struct plan *plan, uint64_t offset, uint64_t length,
                      uint8_t *out, cudaStream_t stream, struct error *error);
/* The same for an array with any strides. */
bool gpu_launch_strided(struct gpu *gpu, const struct strided_fill *job, cudaStream_t stream,
                        struct error *error);
cudaError_t gpu_start(cuda_kernel kernel, struct launch *launch, unsigned blocks, unsigned threads,
                      cudaStream_t stream);
/* CUDA would otherwise load each kernel at its first launch, and may wait for the GPU to do so. */
bool gpu_load_kernels(struct gpu *gpu, struct error *error);
/* Queues a kernel that has nothing to write. */
cudaError_t gpu_launch_nothing(void *out, cudaStream_t stream);

/* target.c: a caller's memory and stream. */
bool target_check(struct device *device, const struct target *target, uint64_t length,
                  bool must_wait, struct error *error);

/* ipc.c: shared memory. */
bool ipc_share(struct device *device, struct shared *shared, struct error *error);
void ipc_unshare(struct device *device, struct shared *shared);
