/* Linked with nvcc's own host object, and with --wrap for each __wrap_ function below. */
#include "tests/emulation/emulator.h"

#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/cuda/gpu.h"
#include "kernels/cuda/kernels.h"
#include "standin.h"
#include "tests/emulation/machine/thread.h"
#include "tests/emulation/registry.h"
#include "threads.h"

/* The launch in progress. There is one at a time, and it is over when cudaLaunchKernel returns. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct kernel *running;
static uint64_t executed;

/* The output of the gpu_launch that this thread is in, and of the launch in progress. */
struct output {
    const void *start;
    uint64_t bytes;
};
static _Thread_local struct output output;
static struct output writable;

uint64_t emulator_executed(void)
{
    return executed;
}

/* Without the exit handlers: the stand-in's would only add that memory is still allocated. */
static _Noreturn void stop(const struct kernel *kernel, const char *why)
{
    warnx("emulation: %s: %s", kernel->name, why);
    _Exit(EXIT_FAILURE);
}

static void report(const struct kernel *kernel)
{
    const char *path = getenv("EMULATION_REPORT");
    if (!path)
        return;
    FILE *file = fopen(path, "a");
    if (!file || fprintf(file, "%s\n", kernel->name) < 0 || fclose(file) != 0)
        stop(kernel, "cannot write to EMULATION_REPORT");
}

static void load_translation(struct kernel *kernel)
{
    const char *path = getenv("EMULATION_LIBRARY");
    if (!path)
        return;
    void *library = dlopen(path, RTLD_NOW);
    if (library)
        kernel->translated = dlsym(library, kernel->name);
    if (!kernel->translated)
        stop(kernel, dlerror());
    if (kernel->translated->parameter_bytes != sizeof(struct launch))
        stop(kernel, "its parameter is not the size of the host's struct launch");
}

/* What the stand-in takes for the kernel. */
static void run_thread(struct launch launch)
{
    if (!running->translated)
        return;
    struct thread thread = {
        .parameter = (const uint8_t *)&launch,
        .parameter_bytes = sizeof launch,
        .output = (uintptr_t)writable.start,
        .output_bytes = writable.bytes,
        .blocks = gridDim.x,
        .threads = blockDim.x,
        .block = blockIdx.x,
        .index = threadIdx.x,
        .barrier = __syncthreads,
    };
    running->translated->run(&thread);
    executed += thread.executed;
    if (thread.fault)
        stop(running, thread.fault);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(gpu_launch) __real_gpu_launch, __wrap_gpu_launch;
__typeof__(gpu_launch_bytes) __real_gpu_launch_bytes, __wrap_gpu_launch_bytes;
__typeof__(gpu_launch_strided) __real_gpu_launch_strided, __wrap_gpu_launch_strided;
__typeof__(cudaLaunchKernel) __real_cudaLaunchKernel, __wrap_cudaLaunchKernel;

bool __wrap_gpu_launch(struct gpu *gpu, const struct plan *plan, uint64_t first, uint64_t count,
                       void *out, cudaStream_t stream, struct error *error)
{
    output = (struct output){.start = out, .bytes = count * plan->dtype->size};
    const bool ok = __real_gpu_launch(gpu, plan, first, count, out, stream, error);
    output = (struct output){0};
    return ok;
}

bool __wrap_gpu_launch_bytes(struct gpu *gpu, const struct plan *plan, uint64_t offset,
                             uint64_t length, uint8_t *out, cudaStream_t stream,
                             struct error *error)
{
    output = (struct output){.start = out, .bytes = length};
    const bool ok = __real_gpu_launch_bytes(gpu, plan, offset, length, out, stream, error);
    output = (struct output){0};
    return ok;
}

/* Its output is the whole array, gaps included. The tests look at those. A comparison may
 * write only what it has found. */
bool __wrap_gpu_launch_strided(struct gpu *gpu, const struct strided_fill *job, cudaStream_t stream,
                               struct error *error)
{
    const struct reach reach = layout_reach(job->layout, job->plan->dtype->size);
    output = (struct output){.start = job->target->memory + reach.lowest, .bytes = reach.bytes};
    if (job->mismatches)
        output = (struct output){.start = job->mismatches, .bytes = sizeof *job->mismatches};
    const bool ok = __real_gpu_launch_strided(gpu, job, stream, error);
    output = (struct output){0};
    return ok;
}

cudaError_t __wrap_cudaLaunchKernel(const void *stub, dim3 blocks, dim3 threads, void **arguments,
                                    size_t shared_bytes, cudaStream_t stream)
{
    struct kernel *kernel = registry_find(stub);
    if (!kernel)
        errx(EXIT_FAILURE, "emulation: a launch of something that is not a kernel");
    if (blocks.y != 1 || blocks.z != 1 || threads.y != 1 || threads.z != 1)
        stop(kernel, "only one-dimensional grids are emulated");
    pthread_mutex_lock(&lock);
    if (!kernel->launched) {
        kernel->launched = true;
        report(kernel);
        load_translation(kernel);
    }
    running = kernel;
    writable = output;
    cudaError_t result = __real_cudaLaunchKernel(__extension__(const void *) run_thread, blocks,
                                                 threads, arguments, shared_bytes, stream);
    if (result == cudaSuccess)
        standin_run(stream);
    pthread_mutex_unlock(&lock);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */
