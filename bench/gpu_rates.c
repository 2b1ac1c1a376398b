/* Usage: gpu_rates BYTES FILL...
 * Fills the first GPU's memory in each way. For each it prints a line: the bytes that one fill
 * writes, and the best rate in GB/s.
 *
 * The FILLs `memset`, `curand-uniform`, `curand-normal` and `curand-normal-double` write BYTES. Any
 * other is one tensor, or two with a space between, each as QUERY[@OFFSET[,STRIDE...]]. OFFSET is
 * the distance from an aligned address. The strides, one for each axis, are in bytes too; without
 * them the destination is dense.
 */
#include <cuda_runtime_api.h>
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "kernels/cuda/cuda.h"
#include "kernels/engine/strided.h"
#include "kernels/generators/curand/library.h"
#include "proto/program/flags.h"
#include "proto/spec/form.h"

#define FILLS 5 /* timed together */
#define ROUNDS 5
#define MAX_PARTS 2
#define ALIGNMENT 256 /* as cudaMalloc's */

enum maker {
    MEMSET,
    UNIFORM,
    NORMAL,
    NORMAL_DOUBLE,
    OURS
};
static const char *const peer_names[] = {
    [MEMSET] = "memset",
    [UNIFORM] = "curand-uniform",
    [NORMAL] = "curand-normal",
    [NORMAL_DOUBLE] = "curand-normal-double",
};

struct part {
    struct plan plan;
    struct tensor *tensor;
    uint64_t start; /* in the memory */
    bool is_strided;
    struct layout layout;
};

struct fill {
    enum maker maker;
    struct part parts[MAX_PARTS];
    int part_count;
    uint64_t bytes, span_bytes; /* written, and from the first written to the last */
    double best_rate;
};

static struct device *gpu;
static cudaStream_t stream;
static void *memory, *generator;
static struct error error;

static void must(bool ok)
{
    if (!ok)
        errx(EXIT_FAILURE, "%s", error.detail);
}

static void must_cuda(cudaError_t result, const char *call)
{
    if (result != cudaSuccess)
        errx(EXIT_FAILURE, "%s: %s", call, cudaGetErrorString(result));
}
#define MUST_CUDA(function, ...) must_cuda(function(__VA_ARGS__), #function)

static uint64_t take_bytes(char **list)
{
    const char *item = strsep(list, ",");
    uint64_t bytes = 0;
    if (!item)
        errx(EXIT_FAILURE, "give one stride for each axis");
    must(flag_bytes(&bytes, item, &error));
    return bytes;
}

static void read_strides(char *list, const struct plan *plan, struct layout *layout)
{
    int64_t strides[COUNT_OF(plan->shape)];
    for (int axis = 0; axis < plan->rank; axis++)
        strides[axis] = (int64_t)take_bytes(&list);
    if (list)
        errx(EXIT_FAILURE, "give one stride for each axis");
    must(layout_create(layout, plan, strides, &error));
}

/* Places a tensor after the fill's others. */
static void add_part(struct fill *fill, char *words)
{
    if (fill->part_count == MAX_PARTS)
        errx(EXIT_FAILURE, "a fill has at most %d tensors", MAX_PARTS);
    struct part *part = &fill->parts[fill->part_count++];
    const char *query = strsep(&words, "@");
    struct request request = {0};
    struct plan *plan = &part->plan;
    must(decode_form(&request, text_of(query), &error) && request_plan(&request, plan, &error));

    part->start = divide_up(fill->span_bytes, ALIGNMENT) * ALIGNMENT;
    if (words)
        part->start += take_bytes(&words);
    uint64_t span = plan->bytes;
    part->is_strided = words != NULL;
    if (part->is_strided) {
        read_strides(words, plan, &part->layout);
        span = layout_reach(&part->layout, plan->dtype->size).bytes;
    }
    fill->bytes += plan->bytes;
    fill->span_bytes = part->start + span;
}

static void fill_parse(struct fill *fill, char *words, uint64_t peer_bytes)
{
    for (fill->maker = MEMSET; fill->maker < OURS; fill->maker++) {
        if (strcmp(words, peer_names[fill->maker]) == 0) {
            fill->bytes = fill->span_bytes = peer_bytes;
            return;
        }
    }
    if (!strchr(words, '='))
        errx(EXIT_FAILURE, "there is no fill '%s'", words);
    while (words)
        add_part(fill, strsep(&words, " "));
}

static void fill_open(struct fill *fill)
{
    for (int k = 0; k < fill->part_count; k++) {
        fill->parts[k].tensor = tensor_open_on(gpu, &fill->parts[k].plan, &error);
        must(fill->parts[k].tensor != NULL);
    }
    if (fill->maker != MEMSET && fill->maker != OURS && !generator)
        must(curand_load(&error) &&
             CURAND_CALL(&error, curandCreateGenerator, &generator, CURAND_PHILOX) &&
             CURAND_CALL(&error, curandSetStream, generator, stream));
}

static void fill_close(struct fill *fill)
{
    for (int k = 0; k < fill->part_count; k++)
        tensor_close(fill->parts[k].tensor);
}

static void enqueue_part(const struct part *part)
{
    const struct plan *plan = &part->plan;
    const struct target target = {
        .kind = TARGET_DEVICE_STREAM, .memory = (uint8_t *)memory + part->start, .stream = stream};
    if (part->is_strided)
        must(tensor_fill_strided(part->tensor, &part->layout, 0, plan->count, &target, &error));
    else
        must(tensor_fill(part->tensor, 0, plan->bytes, &target, &error));
}

static void enqueue(const struct fill *fill)
{
    const uint64_t bytes = fill->bytes;
    switch (fill->maker) {
    case MEMSET:
        MUST_CUDA(cudaMemsetAsync, memory, 1, bytes, stream);
        break;
    case UNIFORM:
        must(CURAND_CALL(&error, curandGenerateUniform, generator, memory, bytes / 4));
        break;
    case NORMAL:
        must(CURAND_CALL(&error, curandGenerateNormal, generator, memory, bytes / 4, 0, 1));
        break;
    case NORMAL_DOUBLE:
        must(CURAND_CALL(&error, curandGenerateNormalDouble, generator, memory, bytes / 8, 0, 1));
        break;
    case OURS:
        for (int k = 0; k < fill->part_count; k++)
            enqueue_part(&fill->parts[k]);
        break;
    }
}

static double rate(const struct fill *fill)
{
    const double start = seconds_now();
    for (int turn = 0; turn < FILLS; turn++)
        enqueue(fill);
    MUST_CUDA(cudaStreamSynchronize, stream);
    return FILLS * (double)fill->bytes / (seconds_now() - start) * 1e-9;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: gpu_rates BYTES FILL...");
    const size_t count = (size_t)argc - 2;
    struct fill *fills = calloc(count, sizeof *fills);
    if (!fills)
        err(EXIT_FAILURE, NULL);
    uint64_t peer_bytes = 0, span_bytes = 0;
    must(flag_bytes(&peer_bytes, argv[1], &error));
    for (size_t k = 0; k < count; k++) {
        fill_parse(&fills[k], argv[2 + k], peer_bytes);
        if (fills[k].span_bytes > span_bytes)
            span_bytes = fills[k].span_bytes;
    }

    must(cuda_count(&error) > 0);
    gpu = cuda_open(0, &error);
    must(gpu != NULL);
    MUST_CUDA(cudaSetDevice, 0);
    MUST_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    MUST_CUDA(cudaMalloc, &memory, span_bytes);
    for (size_t k = 0; k < count; k++)
        fill_open(&fills[k]);

    /* The fills take turns, so that a change of clock speed affects them all equally. */
    for (int round = 0; round < ROUNDS; round++)
        for (size_t k = 0; k < count; k++)
            fills[k].best_rate = fmax(fills[k].best_rate, rate(&fills[k]));
    for (size_t k = 0; k < count; k++) {
        printf("%" PRIu64 " %g\n", fills[k].bytes, fills[k].best_rate);
        fill_close(&fills[k]);
    }

    if (generator)
        must(CURAND_CALL(&error, curandDestroyGenerator, generator));
    MUST_CUDA(cudaFree, memory);
    MUST_CUDA(cudaStreamDestroy, stream);
    device_close(gpu);
    free(fills);
    return EXIT_SUCCESS;
}
