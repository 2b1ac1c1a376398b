/* libtensorwell-engine beside a caller that has CUDA work of its own: its streams, its memory and
 * its current GPU. It runs on the stand-in, and under emulation. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "client/engine/process.h"
#include "client/engine/tensorwell_engine.h"
#include "kernels/engine/strided.h"
#include "standin.h"
#include "tests/support/support.h"

#define NORMALS "shape=7,143&dist=normal&seed=5"
#define CURAND "shape=7,143&generator=curand-philox&seed=5"
#define TORCH_CPU "shape=7,143&generator=torch-cpu&dist=normal&seed=5"
#define BYTES ((size_t)7 * 143 * 4)
#define CAPACITY (2 * BYTES + 2 * GUARD_BYTES)
#define NO_GPU (-1)

/* On GPU 1. Nothing may touch GPU 0 until a test says so. */
static uint8_t *memory;
static cudaStream_t stream;

static tw_tensor *open_spec(const char *spec)
{
    tw_tensor *tensor = NULL;
    assert_int_equal(tw_tensor_open(spec, &tensor), TW_ENGINE_OK);
    return tensor;
}

static bool has_curand(void)
{
    uint8_t first = 0;
    tw_tensor *tensor = open_spec(CURAND);
    const bool found = tw_tensor_fill(tensor, 0, 1, &first) != TW_ENGINE_ERROR_UNAVAILABLE;
    tw_tensor_close(tensor);
    return found;
}

static tw_engine_status fill(const char *spec, void *out, int gpu, cudaStream_t on)
{
    tw_tensor *tensor = open_spec(spec);
    const tw_engine_status status = tw_tensor_fill_gpu(tensor, 0, BYTES, out, gpu, on);
    tw_tensor_close(tensor);
    return status;
}

/* Into every other element of `memory`, as Python does it. */
static bool fill_alternate(const char *spec, struct error *error)
{
    const struct target target = {.kind = TARGET_DEVICE_STREAM, .memory = memory, .stream = stream};
    const int64_t strides[] = {(int64_t)143 * 8, 8};
    struct plan plan;
    struct layout layout;
    plan_query(&plan, "%s", spec);
    assert_true(layout_create(&layout, &plan, strides, error));
    struct tensor *tensor = process_open_tensor(&plan, 1, error);
    const bool ok = tensor && tensor_fill_strided(tensor, &layout, 0, plan.count, &target, error);
    tensor_close(tensor);
    return ok;
}

/* That `memory` is junk, but for `length` bytes of the tensor from `offset`, which are at `at`. */
static void assert_holds(const char *spec, uint64_t offset, size_t length, size_t at)
{
    uint8_t expected[CAPACITY];
    tw_tensor *tensor = open_spec(spec);
    memset(expected, JUNK, CAPACITY);
    assert_int_equal(tw_tensor_fill(tensor, offset, length, expected + at), TW_ENGINE_OK);
    assert_memory_equal(memory, expected, CAPACITY);
    tw_tensor_close(tensor);
}

static void assert_alternates(const char *spec)
{
    uint8_t dense[BYTES], expected[CAPACITY];
    tw_tensor *tensor = open_spec(spec);
    assert_int_equal(tw_tensor_fill(tensor, 0, BYTES, dense), TW_ENGINE_OK);
    memset(expected, JUNK, CAPACITY);
    for (size_t at = 0; at < BYTES; at += 4)
        memcpy(expected + 2 * at, dense + at, 4);
    assert_memory_equal(memory, expected, CAPACITY);
    tw_tensor_close(tensor);
}

static int allocate(void **state)
{
    (void)state;
    if (cudaSetDevice(1) || cudaMalloc((void **)&memory, CAPACITY) ||
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking))
        return 1;
    memset(memory, JUNK, CAPACITY);
    return 0;
}

static int release(void **state)
{
    (void)state;
    standin_fail(0, cudaSuccess);
    standin_capture(NULL);
    return cudaSetDevice(1) || cudaStreamDestroy(stream) || cudaFree(memory);
}

static void no_gpu_is_touched_until_one_is_asked_for(void **state)
{
    (void)state;
    uint8_t out[BYTES];
    standin_fail(1, cudaErrorUnknown); /* any call would use this up */
    tw_tensor *named = open_spec(NORMALS "&device=cuda:0"), *plain = open_spec(NORMALS);
    assert_int_equal(tw_tensor_describe(named)->bytes, BYTES);
    assert_int_equal(tw_tensor_fill(plain, 0, BYTES, out), TW_ENGINE_OK);
    tw_tensor_close(named);
    tw_tensor_close(plain);
    assert_true(standin_will_fail());
    standin_fail(0, cudaSuccess);
}

/* The stand-in aborts on whatever would spoil the capture. This is also the GPU's first use. */
static void a_graph_can_capture_a_fill(void **state)
{
    (void)state;
    struct error error;
    standin_capture(stream);
    assert_true(fill_alternate(NORMALS, &error));
    assert_false(standin_is_relaxed());
    assert_int_equal(fill(TORCH_CPU, memory, 1, stream), TW_ENGINE_ERROR_SPEC);
    assert_non_null(strstr(tw_engine_error_message(), "cannot capture"));
    standin_run(stream);
    assert_alternates(NORMALS);
}

static void a_fill_is_queued_on_the_callers_stream(void **state)
{
    (void)state;
    const cudaStream_t streams[] = {stream, NULL, cudaStreamLegacy, cudaStreamPerThread};
    for (size_t k = 0; k < COUNT_OF(streams); k++) {
        const uint64_t waits = standin_waits();
        /* This is only queued, and would undo a fill that came before it. */
        assert_int_equal(cudaMemsetAsync(memory, JUNK, CAPACITY, streams[k]), cudaSuccess);
        assert_int_equal(fill(NORMALS, memory + 16 * k, 1, streams[k]), TW_ENGINE_OK);
        assert_int_equal(standin_waits(), waits);
        standin_run(streams[k]);
        assert_holds(NORMALS, 0, BYTES, 16 * k);
    }
}

static void a_strided_fill_is_queued_too_and_keeps_no_memory(void **state)
{
    (void)state;
    struct error error;
    const uint64_t waits = standin_waits();
    const size_t used = standin_used(1);
    assert_int_equal(cudaMemsetAsync(memory, JUNK, CAPACITY, stream), cudaSuccess);
    assert_true(fill_alternate(NORMALS, &error));
    assert_int_equal(standin_waits(), waits);
    standin_run(stream);
    assert_alternates(NORMALS);
    assert_int_equal(standin_used(1), used);
}

static void check_sequence(const char *spec)
{
    struct error error;
    assert_int_equal(cudaMemsetAsync(memory, JUNK, CAPACITY, stream), cudaSuccess);
    assert_int_equal(fill(spec, memory + 3, 1, stream), TW_ENGINE_OK);
    standin_run(stream);
    assert_holds(spec, 0, BYTES, 3);

    assert_int_equal(cudaMemsetAsync(memory, JUNK, CAPACITY, stream), cudaSuccess);
    assert_true(fill_alternate(spec, &error));
    standin_run(stream);
    assert_alternates(spec);
}

static void a_sequence_takes_its_place_in_the_stream(void **state)
{
    (void)state;
    check_sequence(TORCH_CPU);
    if (has_curand())
        check_sequence(CURAND);
}

static void any_range_goes_to_any_address(void **state)
{
    (void)state;
    tw_tensor *tensor = open_spec(NORMALS);
    for (size_t at = GUARD_BYTES; at < GUARD_BYTES + 16; at++) {
        const uint64_t offset = random_below(40), length = 1 + random_below(BYTES - offset);
        memset(memory, JUNK, CAPACITY);
        assert_int_equal(tw_tensor_fill_gpu(tensor, offset, length, memory + at, 1, stream),
                         TW_ENGINE_OK);
        standin_run(stream);
        assert_holds(NORMALS, offset, length, at);
    }
    tw_tensor_close(tensor);
}

static void *fill_and_look(void *found)
{
    if (fill(NORMALS, memory, 1, stream) == TW_ENGINE_OK)
        *(int *)found = standin_current();
    return NULL;
}

static void a_thread_without_a_context_ends_without_one(void **state)
{
    (void)state;
    pthread_t thread;
    int found = 1;
    assert_int_equal(pthread_create(&thread, NULL, fill_and_look, &found), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(found, NO_GPU);
    assert_false(standin_has_context(0));
}

static void a_gpu_that_fails_to_open_is_not_left_current(void **state)
{
    (void)state;
    uint8_t out[BYTES];
    tw_tensor *tensor = open_spec(NORMALS "&device=cuda:0");
    setenv("STANDIN_CORRUPT", "0", 1);
    assert_int_equal(tw_tensor_fill(tensor, 0, BYTES, out), TW_ENGINE_ERROR_UNAVAILABLE);
    unsetenv("STANDIN_CORRUPT");
    assert_int_equal(standin_current(), 1);
    assert_int_equal(tw_tensor_fill(tensor, 0, BYTES, out), TW_ENGINE_OK);
    assert_int_equal(standin_current(), 1);
    tw_tensor_close(tensor);
}

/* Each CUDA call fails in turn, and at last none does. */
static void the_current_gpu_is_kept_whatever_fails(void **state)
{
    (void)state;
    const char *const specs[] = {NORMALS, TORCH_CPU, CURAND};
    const size_t count = has_curand() ? 3 : 2, used = standin_used(1);
    struct error error;
    assert_int_equal(cudaSetDevice(0), cudaSuccess);
    for (size_t k = 0; k < count; k++) {
        bool ok = false, reached = true;
        for (unsigned n = 1; reached; n++) {
            standin_fail(n, cudaErrorMemoryAllocation);
            ok = fill_alternate(specs[k], &error);
            reached = !standin_will_fail();
            assert_int_equal(standin_current(), 0);
            assert_false(standin_is_relaxed());
            standin_run(stream);
            assert_int_equal(standin_used(1), used);
        }
        assert_true(ok);
        assert_alternates(specs[k]);
    }
}

static void assert_refused(void *out, int gpu, const char *words)
{
    assert_int_equal(fill(NORMALS, out, gpu, NULL), TW_ENGINE_ERROR_ARGUMENT);
    assert_non_null(strstr(tw_engine_error_message(), words));
    assert_int_equal(standin_current(), 1);
}

static void memory_that_is_not_the_gpus_is_refused(void **state)
{
    (void)state;
    uint8_t on_host[BYTES];
    const uint64_t launches = standin_launches();
    assert_refused(on_host, 1, "not all in the memory of cuda:1");
    assert_refused(memory + CAPACITY - BYTES + 1, 1, "not all in the memory of cuda:1");
    assert_refused(memory, 0, "in the memory of cuda:1, not of cuda:0");
    assert_int_equal(standin_launches(), launches);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, allocate, release)

/* The process has one engine, which never closes. So the order matters. */
int main(void)
{
    setenv("STANDIN_STAYS_OPEN", "1", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_gpu_is_touched_until_one_is_asked_for),
        TEST(a_graph_can_capture_a_fill),
        TEST(a_fill_is_queued_on_the_callers_stream),
        TEST(a_strided_fill_is_queued_too_and_keeps_no_memory),
        TEST(a_sequence_takes_its_place_in_the_stream),
        TEST(any_range_goes_to_any_address),
        TEST(a_thread_without_a_context_ends_without_one),
        TEST(a_gpu_that_fails_to_open_is_not_left_current),
        TEST(the_current_gpu_is_kept_whatever_fails),
        TEST(memory_that_is_not_the_gpus_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
