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

/* The launch in progress. There is one at a time, and it is over when cudaLaunchKernel returns. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct kernel *running;
static struct thread thread;

/* The output of the gpu_launch that this thread is in, and the scratch memory that it last took. */
static _Thread_local struct output {
    const void *start;
    uint64_t bytes;
} output, scratch;

uint64_t emulator_executed(void)
{
    return thread.executed;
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
    thread.parameter = (const uint8_t *)&launch;
    thread.parameter_bytes = sizeof launch;
    thread.blocks = gridDim.x;
    thread.threads = blockDim.x;
    thread.block = blockIdx.x;
    thread.index = threadIdx.x;
    running->translated->run(&thread);
    thread.parameter = NULL;
    if (thread.fault)
        stop(running, thread.fault);
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(gpu_launch) __real_gpu_launch, __wrap_gpu_launch;
__typeof__(gpu_launch_bytes) __real_gpu_launch_bytes, __wrap_gpu_launch_bytes;
__typeof__(gpu_launch_scatter) __real_gpu_launch_scatter, __wrap_gpu_launch_scatter;
__typeof__(cudaMallocAsync) __real_cudaMallocAsync, __wrap_cudaMallocAsync;
__typeof__(cudaLaunchKernel) __real_cudaLaunchKernel, __wrap_cudaLaunchKernel;

bool __wrap_gpu_launch(struct gpu *gpu, const struct plan *plan, uint64_t first, uint64_t count,
                       void *out, cudaStream_t stream, struct error *error)
{
    output = (struct output){.start = out, .bytes = count * plan->dtype->size};
    const bool ok = __real_gpu_launch(gpu, plan, first, count, out, stream, error);
    output = scratch = (struct output){0};
    return ok;
}

bool __wrap_gpu_launch_bytes(struct gpu *gpu, const struct plan *plan, uint64_t offset,
                             uint64_t length, uint8_t *out, cudaStream_t stream,
                             struct error *error)
{
    output = (struct output){.start = out, .bytes = length};
    const bool ok = __real_gpu_launch_bytes(gpu, plan, offset, length, out, stream, error);
    output = scratch = (struct output){0};
    return ok;
}

/* Its output is the whole array, gaps included. The tests look at those. */
bool __wrap_gpu_launch_scatter(struct gpu *gpu, const uint8_t *from, const struct scatter *job,
                               cudaStream_t stream, struct error *error)
{
    const uint8_t *start = job->out, *end = job->out + job->element_bytes;
    for (int axis = 0; axis < job->layout->rank; axis++) {
        const int64_t reach =
            (int64_t)(job->layout->axes[axis].extent - 1) * job->layout->axes[axis].stride;
        if (reach < 0)
            start += reach;
        else
            end += reach;
    }
    output = (struct output){.start = start, .bytes = (uint64_t)(end - start)};
    const bool ok = __real_gpu_launch_scatter(gpu, from, job, stream, error);
    output = scratch = (struct output){0};
    return ok;
}

cudaError_t __wrap_cudaMallocAsync(void **memory, size_t size, cudaStream_t stream)
{
    const cudaError_t result = __real_cudaMallocAsync(memory, size, stream);
    if (result == cudaSuccess && output.start)
        scratch = (struct output){.start = *memory, .bytes = size};
    return result;
}

/* A kernel may write one or the other, never both. */
static struct output output_of(const struct launch *launch)
{
    const bool in_scratch = (uintptr_t)launch->out - (uintptr_t)scratch.start < scratch.bytes;
    return in_scratch ? scratch : output;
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
    const struct output writable = output_of(arguments[0]);
    thread.output = (uintptr_t)writable.start;
    thread.output_bytes = writable.bytes;
    cudaError_t result = __real_cudaLaunchKernel(__extension__(const void *) run_thread, blocks,
                                                 threads, arguments, shared_bytes, stream);
    if (result == cudaSuccess)
        standin_run(stream);
    pthread_mutex_unlock(&lock);
    return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */
