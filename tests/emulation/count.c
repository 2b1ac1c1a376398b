/* Usage: count [--launch-only] [DESTINATION:]QUERY...
 * Fills each tensor in the memory of a GPU with one SM, compares it with the CPU's, and prints its
 * bytes, the instructions that were executed, and the launches. A matrix may go to an array that is
 * `padded`, `transposed` or `unaligned`. --launch-only compares nothing: it is for finding out
 * which kernels the queries reach. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/scatter.h"
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/gpu.h"
#include "proto/spec/text.h"
#include "standin.h"
#include "tests/emulation/emulator.h"
#include "tests/support/support.h"

#define PADDING_BYTES 128

static void require(bool condition, const char *query, const char *problem)
{
    if (!condition) {
        warnx("%s: %s", query, problem);
        _Exit(EXIT_FAILURE);
    }
}

/* Position 0 lies at `start`, in memory of `bytes`. */
struct array {
    struct layout layout;
    size_t start, bytes;
};

static void plan_fill(const char *query, struct plan *plan, struct array *array)
{
    struct text spec = text_of(query);
    const bool is_padded = text_take_prefix(&spec, "padded:");
    const bool is_transposed = text_take_prefix(&spec, "transposed:");
    const bool is_unaligned = text_take_prefix(&spec, "unaligned:");
    struct error error;
    plan_query(plan, "%s", spec.data);
    const int64_t size = plan->dtype->size;
    const int64_t rows = (int64_t)plan->shape[0], columns = (int64_t)plan->shape[1];
    array->layout = (struct layout){.rank = 1, .axes = {{.extent = plan->count, .stride = size}}};
    if (is_padded || is_transposed) {
        const int64_t padded[] = {columns * size + PADDING_BYTES, size};
        const int64_t transposed[] = {size, rows * size};
        require(layout_create(&array->layout, plan, is_padded ? padded : transposed, &error), query,
                error.detail);
    }
    array->start = is_unaligned ? (size_t)size : 0;
    array->bytes = array->start + layout_reach(&array->layout, (size_t)size).bytes;
}

static void fill_on_gpu(struct gpu *gpu, const struct plan *plan, const struct array *array,
                        void *pinned, const char *query)
{
    cudaStream_t stream = gpu->streams[0];
    struct error error;
    uint8_t *memory = NULL;
    require(GPU_CALL(gpu, &error, cudaMalloc, (void **)&memory, array->bytes), query, error.detail);
    const struct target target = {.memory = memory + array->start};
    const struct strided_fill job = {
        .plan = plan, .layout = &array->layout, .target = &target, .count = plan->count};
    const bool ok = GPU_CALL(gpu, &error, cudaMemsetAsync, memory, JUNK, array->bytes, stream) &&
                    gpu_launch_strided(gpu, &job, stream, &error) &&
                    GPU_CALL(gpu, &error, cudaMemcpyAsync, pinned, memory, array->bytes,
                             cudaMemcpyDeviceToHost, stream) &&
                    GPU_CALL(gpu, &error, cudaStreamSynchronize, stream) &&
                    GPU_CALL(gpu, &error, cudaFree, memory);
    require(ok, query, error.detail);
}

static bool is_the_cpus(const struct plan *plan, const struct array *array, const uint8_t *found)
{
    uint8_t *dense = guarded_alloc(plan->bytes), *expected = guarded_alloc(array->bytes);
    walk(&scalar_stages, plan, 0, plan->count, dense);
    scatter(&array->layout, plan->dtype->size, 0, plan->count, dense, expected + array->start);
    const bool is_same = memcmp(expected, found, array->bytes) == 0;
    guarded_free(dense, plan->bytes);
    guarded_free(expected, array->bytes);
    return is_same;
}

static void count(struct gpu *gpu, const char *query, bool compare)
{
    struct plan plan;
    struct array array;
    void *found = NULL;
    plan_fill(query, &plan, &array);
    require(cudaMallocHost(&found, array.bytes) == cudaSuccess, query, "no memory");
    const uint64_t executed = emulator_executed(), launches = standin_launches();
    fill_on_gpu(gpu, &plan, &array, found, query);
    require(!compare || is_the_cpus(&plan, &array, found), query, "the bytes are not the CPU's");
    require(cudaFreeHost(found) == cudaSuccess, query, "cudaFreeHost failed");
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", plan.bytes, emulator_executed() - executed,
           standin_launches() - launches);
}

int main(int argc, char **argv)
{
    const bool launch_only = argc > 1 && strcmp(argv[1], "--launch-only") == 0;
    struct cudaDeviceProp properties;
    struct error error;
    if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess ||
        properties.multiProcessorCount != 1)
        errx(EXIT_FAILURE, "the stand-in's first GPU must have one SM");
    struct device *device = cuda_open(0, &error);
    if (!device || !gpu_enter(device, &error))
        errx(EXIT_FAILURE, "%s", error.detail);
    for (int k = 1 + launch_only; k < argc; k++)
        count((struct gpu *)device, argv[k], !launch_only);
    device_close(device);
    return EXIT_SUCCESS;
}
