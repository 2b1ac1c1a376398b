/* What a quantised part costs, counted in values of its source. Linked with --wrap for make_values
 * and cudaLaunchKernel. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/quant/encoder.h"
#include "kernels/cuda/gpu.h"
#include "standin.h"
#include "tests/kernels/quant/counted_values.h"
#include "tests/support/support.h"

#define THREADS 4
#define READ_BYTES 5000 /* so that reads cut blocks anywhere */

static const void *_Atomic last_kernel;
static struct error error;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(cudaLaunchKernel) __real_cudaLaunchKernel, __wrap_cudaLaunchKernel;

/* Each point of the launch is a block. A thread with several strips makes most twice. */
cudaError_t __wrap_cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                                    size_t shared_bytes, cudaStream_t stream)
{
    const struct launch *launch = arguments[0];
    const uint64_t passes = launch->blocks.thread_strips > 1 ? 2 : 1;
    const uint64_t lines = launch->box.walks / launch->box.walk.span;
    const uint64_t points = lines * launch->box.walk.extent;
    computed += passes * points * block_values(&launch->blocks.region);
    last_kernel = kernel;
    return __real_cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static struct tensor *open_on(struct device *device, const char *query)
{
    struct plan plan;
    plan_query(&plan, "%s", query);
    struct tensor *tensor = tensor_open_on(device, &plan, &error);
    assert_non_null(tensor);
    return tensor;
}

/* Compares bytes of a tensor with what its plan gives when it has no cache. */
static void check_bytes(const struct engine *engine, struct plan plan, uint64_t offset,
                        size_t length, const uint8_t *found)
{
    const size_t size = plan.dtype->size, skipped = offset % size;
    const size_t count = (skipped + length + size - 1) / size;
    uint8_t *expected = guarded_alloc(count * size);
    plan.quant.cache = NULL;
    walk(cpu_stages(engine->devices[0]), &plan, offset / size, count, expected);
    assert_same_bytes(expected + skipped, found, length, "a part", &plan);
    guarded_free(expected, count * size);
}

struct stream {
    struct tensor *tensor;
    uint8_t *out;
    _Atomic uint64_t taken;
    atomic_bool failed;
};

static void *read_stream(void *argument)
{
    struct stream *stream = argument;
    const uint64_t bytes = stream->tensor->plan.bytes;
    struct error failure;
    for (uint64_t at; (at = atomic_fetch_add(&stream->taken, READ_BYTES)) < bytes;)
        if (!tensor_read(stream->tensor, at, min_u64(READ_BYTES, bytes - at), stream->out + at,
                         &failure))
            stream->failed = true;
    return NULL;
}

static const struct {
    const char *query;
    uint64_t values; /* in the blocks that it touches */
} streams[] = {
    {"shape=130,16384&quant=fp8", 130UL * 16384},
    {"shape=130,3000&quant=fp8&part=dequantized&order=F", 130UL * 3000},
    {"shape=130,3000&quant=fp8&part=scales", 130UL * 3000},
    {"shape=1024,1100&quant=fp8&block=1024x1024", 1024UL * 1100},
    {"shape=2,1048576&quant=int8&dtype=bf16", 2UL << 20},
    {"shape=6000,40&quant=int8&order=F", 6000UL * 40},
    {"shape=7000,64&quant=mxfp4&order=F", 7000UL * 64},
    {"shape=70,90,64&quant=nvfp4&order=F", 70UL * 90 * 64},
    {"shape=300,1024&quant=mxfp8&part=swizzled_scales", 300UL * 1024},
    {"shape=300,1024&quant=int4", 300UL * 1024},
    {"shape=40,9000&quant=int4&block=4x3", 40UL * 9000},
    {"shape=6000,1000000000&quant=mxfp8&slice=:,::300000000&order=F", 6000UL * 4 * 32},
    {"shape=1000000,1000000&quant=fp8&slice=::300001,::300001", 16UL * 128 * 128},
};

static void test_a_stream_computes_its_source_at_most_twice(void **state)
{
    const struct engine *engine = *state;
    for (size_t k = 0; k < COUNT_OF(streams); k++) {
        struct stream stream = {.tensor = open_on(engine->devices[0], streams[k].query)};
        const struct plan *plan = &stream.tensor->plan;
        stream.out = guarded_alloc(plan->bytes);
        computed = 0;
        pthread_t threads[THREADS];
        for (size_t t = 0; t < THREADS; t++)
            assert_int_equal(pthread_create(&threads[t], NULL, read_stream, &stream), 0);
        for (size_t t = 0; t < THREADS; t++)
            assert_int_equal(pthread_join(threads[t], NULL), 0);
        assert_false(stream.failed);
        assert_in_range(computed, streams[k].values, 2 * streams[k].values);
        check_bytes(engine, *plan, 0, plan->bytes, stream.out);
        guarded_free(stream.out, plan->bytes);
        tensor_close(stream.tensor);
    }
}

static void test_one_fill_computes_only_the_small_blocks_that_it_touches(void **state)
{
    static const struct {
        const char *query;
        uint64_t values;
    } fills[] = {
        {"shape=100,4128&quant=mxfp4", 100UL * 4128},
        {"shape=10,4128&quant=mxfp4&order=F&part=dequantized", 10UL * 4128},
        {"shape=1000000000&quant=mxfp8&slice=5::1000003", 1000UL * 32},
        {"shape=1000,1024&quant=nvfp4&slice=::10,3:9", 100UL * 32},
        {"shape=1024,1024&quant=mxfp4&part=swizzled_scales&slice=::1000", 33UL * 32},
        {"shape=1024,1024&quant=mxfp4&part=swizzled_scales&slice=500:520", 20UL * 32},
        {"shape=1000,1000&dtype=float4_e2m1fn_x2&slice=::10,::10", 100UL * 100 * 2},
    };
    const struct engine *engine = *state;
    for (size_t k = 0; k < COUNT_OF(fills); k++) {
        for (size_t device = 0; device < 2; device++) {
            struct tensor *tensor = open_on(engine->devices[device], fills[k].query);
            uint8_t *out = guarded_alloc(tensor->plan.bytes);
            computed = 0;
            assert_true(tensor_read(tensor, 0, tensor->plan.bytes, out, &error));
            assert_int_equal(computed, fills[k].values);
            guarded_free(out, tensor->plan.bytes);
            tensor_close(tensor);
        }
    }
}

static void check_one_launch(const struct engine *engine, const char *source, const char *quant,
                             const char *part, enum quant_kernel kernel)
{
    char query[256];
    snprintf(query, sizeof query, "shape=2,130,384&%s&quant=%s&part=%s", source, quant, part);
    struct tensor *tensor = open_on(engine->devices[1], query);
    uint8_t *out = guarded_alloc(tensor->plan.bytes);
    const uint64_t before = standin_launches();
    assert_true(tensor_read(tensor, 0, tensor->plan.bytes, out, &error));
    assert_int_equal(standin_launches() - before, 1);
    assert_ptr_equal(last_kernel, __extension__(const void *) quant_kernels[kernel]);
    check_bytes(engine, tensor->plan, 0, tensor->plan.bytes, out);
    guarded_free(out, tensor->plan.bytes);
    tensor_close(tensor);
}

/* The shape has short blocks at its edge, and padding if it is swizzled. */
static void test_a_part_is_one_launch_on_a_gpu(void **state)
{
    static const char *const quants[] = {"mxfp4", "mxfp8", "nvfp4", "fp8", "int8", "int4"};
    static const char *const parts[] = {"values", "scales", "dequantized", "swizzled_scales"};
    for (size_t q = 0; q < COUNT_OF(quants); q++) {
        for (size_t p = 0; p < (q < 3 ? 4 : 3); p++) {
            const bool is_short = strcmp(quants[q], "nvfp4") == 0;
            check_one_launch(*state, "dist=normal&dtype=bf16", quants[q], parts[p],
                             is_short ? QUANT_KERNEL_NORMAL_SHORT : QUANT_KERNEL_NORMAL);
            check_one_launch(*state, "dtype=f16", quants[q], parts[p],
                             is_short ? QUANT_KERNEL_UNIFORM_SHORT : QUANT_KERNEL_UNIFORM);
            check_one_launch(*state, "dist=normal&sparsity=2:4", quants[q], parts[p],
                             QUANT_KERNEL_ANY);
        }
    }
}

/* A column has more blocks than the cache has slots, so it forgets each before its next use. */
static void test_blocks_that_share_a_slot_are_told_apart(void **state)
{
    const struct engine *engine = *state;
    struct tensor *tensor = open_on(engine->devices[0], "shape=3145728,4&quant=int8&order=F");
    uint8_t chunk[100];
    for (uint64_t at = 0; at < tensor->plan.bytes; at += 1 << 20) {
        assert_true(tensor_read(tensor, at, sizeof chunk, chunk, &error));
        check_bytes(engine, tensor->plan, at, sizeof chunk, chunk);
    }
    tensor_close(tensor);
}

static void test_a_claim_from_before_a_fork_is_taken_over(void **state)
{
    const struct engine *engine = *state;
    struct tensor *tensor = open_on(engine->devices[0], "shape=256,256&quant=fp8");
    const uint32_t parent = 1U << 30; /* no process has this id */
    float maximum = 0;
    struct maxima_cache *cache = tensor->plan.quant.cache;
    assert_int_equal(cache_look_up(cache, 0, parent, &maximum), LOOKUP_CLAIMED);
    assert_int_equal(cache_look_up(cache, 0, parent, &maximum), LOOKUP_BUSY);
    uint8_t chunk[100];
    assert_true(tensor_read(tensor, 0, sizeof chunk, chunk, &error));
    check_bytes(engine, tensor->plan, 0, sizeof chunk, chunk);
    tensor_close(tensor);
}

static void test_any_bytes_go_to_any_address_of_a_gpu(void **state)
{
    static const char *const queries[] = {
        "shape=9,70&quant=fp8&block=4x16&part=dequantized",
        "shape=40,70&dtype=f16&quant=int8&block=2x9&part=scales&order=F",
        "shape=130,96&quant=nvfp4&part=swizzled_scales",
        "shape=9,66&quant=int4&block=1x3",
        "shape=9,64&dist=normal&quant=mxfp4&part=dequantized",
        "shape=3,2&dtype=f64&specials=nan&special_rate=0.5&sparsity=0.3",
    };
    const struct engine *engine = *state;
    for (size_t k = 0; k < 20 * COUNT_OF(queries); k++) {
        struct tensor *tensor = open_on(engine->devices[1], queries[k % COUNT_OF(queries)]);
        const size_t offset = random_below(tensor->plan.bytes);
        const size_t length = 1 + random_below(tensor->plan.bytes - offset);
        const size_t before = GUARD_BYTES + random_below(16), size = before + length + GUARD_BYTES;
        void *memory = NULL;
        assert_true(gpu_enter(tensor->device, &error));
        assert_int_equal(cudaMalloc(&memory, size), cudaSuccess);
        uint8_t *bytes = memset(memory, JUNK, size); /* the stand-in's memory is the host's */
        const struct target target = {.kind = TARGET_DEVICE, .memory = bytes + before};
        assert_true(tensor_fill(tensor, offset, length, &target, &error));
        check_bytes(engine, tensor->plan, offset, length, target.memory);
        assert_guards(target.memory, length);
        assert_int_equal(cudaFree(memory), cudaSuccess);
        tensor_close(tensor);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_stream_computes_its_source_at_most_twice),
        cmocka_unit_test(test_one_fill_computes_only_the_small_blocks_that_it_touches),
        cmocka_unit_test(test_a_part_is_one_launch_on_a_gpu),
        cmocka_unit_test(test_blocks_that_share_a_slot_are_told_apart),
        cmocka_unit_test(test_a_claim_from_before_a_fork_is_taken_over),
        cmocka_unit_test(test_any_bytes_go_to_any_address_of_a_gpu),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
