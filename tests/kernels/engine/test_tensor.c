/* The tensor handle: any bytes to any target, and from many threads. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/gpu.h"
#include "tests/support/support.h"

#define THREADS 4

static struct error error;

/* Skips the test on a host without the generator's library. */
static struct tensor *open_on(struct device *device, const char *query)
{
    struct plan plan;
    plan_query(&plan, "%s", query);
    struct tensor *tensor = tensor_open_on(device, &plan, &error);
    if (!tensor && error.status == STATUS_UNAVAILABLE)
        skip();
    if (!tensor)
        errx(EXIT_FAILURE, "%s: %s", query, error.detail);
    return tensor;
}

static uint8_t *read_whole(struct tensor *tensor)
{
    uint8_t *whole = guarded_alloc(tensor->plan.bytes);
    assert_true(tensor_read(tensor, 0, tensor->plan.bytes, whole, &error));
    return whole;
}

static void check_in_device_memory(struct tensor *tensor, uint64_t offset, size_t length,
                                   const uint8_t *expected)
{
    struct gpu *gpu = (struct gpu *)tensor->device;
    const size_t size = length + 3 * GUARD_BYTES;
    const size_t before = GUARD_BYTES + (random_below(2) ? offset : random_below(16)) % 16;
    void *memory = NULL;
    cudaStream_t stream = NULL;
    assert_true(gpu_enter(&gpu->device, &error));
    assert_int_equal(cudaMalloc(&memory, size), cudaSuccess);
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);

    /* This is only queued. A fill on the same stream must come after it. */
    struct target target = {TARGET_DEVICE_STREAM, (uint8_t *)memory + before, stream};
    assert_int_equal(cudaMemsetAsync(memory, JUNK, size, stream), cudaSuccess);
    if (random_below(3) == 0) {
        target.kind = TARGET_DEVICE;
        assert_int_equal(cudaStreamSynchronize(stream), cudaSuccess);
    }
    assert_true(tensor_fill(tensor, offset, length, &target, &error));
    if (target.kind == TARGET_DEVICE_STREAM)
        assert_int_equal(cudaStreamSynchronize(stream), cudaSuccess);

    assert_same_bytes(expected, target.memory, length, "device memory", &tensor->plan);
    assert_guards(target.memory, length);
    assert_int_equal(cudaStreamDestroy(stream), cudaSuccess);
    assert_int_equal(cudaFree(memory), cudaSuccess);
}

static void check_ranges(struct engine *engine, const char *query, int rounds)
{
    struct tensor *tensors[] = {open_on(engine->devices[0], query),
                                open_on(engine->devices[2], query)};
    const uint64_t bytes = tensors[0]->plan.bytes;
    uint8_t *whole = read_whole(tensors[0]);
    for (int round = 0; round < rounds; round++) {
        const uint64_t offset = random_below(bytes);
        const size_t length = random_below(min_u64(bytes - offset, round % 2 ? 40 : bytes) + 1);
        for (size_t k = 0; k < COUNT_OF(tensors); k++) {
            uint8_t *found = guarded_alloc(length);
            assert_true(tensor_read(tensors[k], offset, length, found, &error));
            assert_same_bytes(whole + offset, found, length, "host memory", &tensors[k]->plan);
            guarded_free(found, length);
        }
        check_in_device_memory(tensors[1], offset, length, whole + offset);
    }
    guarded_free(whole, bytes);
    tensor_close(tensors[0]);
    tensor_close(tensors[1]);
}

static void any_bytes_go_to_any_target(void **state)
{
    static const char *const queries[] = {
        "shape=999&dtype=uint8",
        "shape=999&dtype=bf16&dist=normal",
        "shape=40,64&slice=:,16:48",
        "shape=333&dtype=int64&high=1000",
        "shape=9,17&dtype=complex128&order=F",
    };
    for (size_t k = 0; k < COUNT_OF(queries); k++)
        check_ranges(*state, queries[k], 60);
}

static void any_bytes_of_a_sequence_go_to_any_target(void **state)
{
    check_ranges(*state, "shape=600001&generator=curand-sobol32&dtype=complex64&slice=3:", 8);
}

static void any_bytes_of_torch_cpu_go_to_any_target(void **state)
{
    check_ranges(*state, "generator=torch-cpu&shape=999&dtype=bf16&dist=normal", 60);
    check_ranges(*state, "generator=torch-cpu&shape=9,5,17&dtype=complex128&order=F", 60);
    check_ranges(*state, "generator=torch-cpu&shape=900,1001&order=F&slice=:,3:", 8);
    check_ranges(*state, "generator=torch-cpu&shape=900,1001&slice=:,3:", 8);
}

static bool only_at_first(void *questions, struct error *refusal)
{
    return (*(int *)questions)++ == 0 || fail(refusal, STATUS_BUSY, "nobody wants it");
}

/* Each element costs a jump, so the whole would take minutes. */
static void torch_cpu_stops_when_it_is_not_wanted(void **state)
{
    struct device *cpu = ((struct engine *)*state)->devices[0];
    const char *query = "generator=torch-cpu&shape=1e6,1e9&slice=:,7";
    struct tensor *stopped = open_on(cpu, query), *fresh = open_on(cpu, query);
    struct scheduler scheduler = {.slots = cpu->slots};
    int questions = 0;
    struct job job = {.scheduler = &scheduler, .is_wanted = only_at_first, .context = &questions};
    uint8_t *out = guarded_alloc(stopped->plan.bytes), expected[16];
    job_enter(&job);
    assert_false(tensor_read(stopped, 0, stopped->plan.bytes, out, &error));
    job_leave();
    assert_string_equal(error.detail, "nobody wants it");
    assert_true(tensor_read(stopped, 8, sizeof expected, out, &error));
    assert_true(tensor_read(fresh, 8, sizeof expected, expected, &error));
    assert_memory_equal(out, expected, sizeof expected);
    guarded_free(out, stopped->plan.bytes);
    tensor_close(stopped);
    tensor_close(fresh);
}

static bool always_wanted(void *context, struct error *refusal)
{
    (void)context;
    (void)refusal;
    return true;
}

static void torch_cpu_reads_ahead_within_the_memory_limit(void **state)
{
    struct device *cpu = ((struct engine *)*state)->devices[0];
    struct tensor *tensor = open_on(cpu, "generator=torch-cpu&shape=2048,2048&order=F");
    static uint8_t chunk[1 << 16];
    uint8_t *whole = read_whole(tensor);
    struct scheduler scheduler = {.slots = cpu->slots, .memory_limit = 5 << 20};
    struct job job = {.scheduler = &scheduler, .is_wanted = always_wanted};
    job_enter(&job);
    for (uint64_t at = 0; at < tensor->plan.bytes; at += sizeof chunk) {
        assert_true(tensor_read(tensor, at, sizeof chunk, chunk, &error));
        assert_same_bytes(whole + at, chunk, sizeof chunk, "a chunk", &tensor->plan);
    }
    assert_true(job.charged > 0);
    guarded_free(whole, tensor->plan.bytes);
    tensor_close(tensor);
    job_leave();
    assert_int_equal(job.charged, 0);
}

static void what_cannot_be_filled_is_refused(void **state)
{
    uint8_t out[16];
    struct tensor *tensor = open_on(((struct engine *)*state)->devices[0], "shape=4");
    assert_true(tensor_read(tensor, 16, 0, NULL, &error));
    assert_false(tensor_read(tensor, 1, 16, out, &error));
    assert_false(tensor_read(tensor, 8, UINT64_MAX, out, &error));
    assert_non_null(strstr(error.detail, "do not lie within the tensor's 16"));
    assert_false(tensor_fill(tensor, 0, 16, &(struct target){TARGET_DEVICE, out, NULL}, &error));
    tensor_close(tensor);
}

struct worker {
    pthread_t thread;
    struct tensor *tensor;
    const uint8_t *whole;
    uint64_t offset, length;
    bool right;
};

static void *read_part(void *argument)
{
    struct worker *worker = argument;
    struct error ignored;
    uint8_t chunk[1 << 16];
    worker->right = true;
    for (uint64_t at = worker->offset; at < worker->offset + worker->length; at += sizeof chunk)
        worker->right &= tensor_read(worker->tensor, at, sizeof chunk, chunk, &ignored) &&
                         memcmp(chunk, worker->whole + at, sizeof chunk) == 0;
    return NULL;
}

/* Half of them share one tensor, and the others have their own of the same plan. */
static void check_threads(struct engine *engine, const char *query)
{
    struct device *cpu = engine->devices[0];
    struct tensor *shared = open_on(cpu, query);
    uint8_t *whole = read_whole(shared);
    struct worker workers[THREADS];
    for (size_t k = 0; k < THREADS; k++) {
        workers[k] = (struct worker){
            .tensor = k % 2 ? shared : tensor_open_on(cpu, &shared->plan, &error),
            .whole = whole,
            .offset = k * shared->plan.bytes / THREADS,
            .length = shared->plan.bytes / THREADS,
        };
        assert_int_equal(pthread_create(&workers[k].thread, NULL, read_part, &workers[k]), 0);
    }
    for (size_t k = 0; k < THREADS; k++) {
        pthread_join(workers[k].thread, NULL);
        if (workers[k].tensor != shared)
            tensor_close(workers[k].tensor);
    }
    for (size_t k = 0; k < THREADS; k++)
        assert_true(workers[k].right);
    guarded_free(whole, shared->plan.bytes);
    tensor_close(shared);
}

static void threads_on_one_spec_get_the_right_values(void **state)
{
    check_threads(*state, "shape=1048576&dist=normal");
    check_threads(*state, "shape=1024,1024&generator=torch-cpu&order=F");
    check_threads(*state, "shape=1048576&generator=curand-sobol32");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_go_to_any_target),
        cmocka_unit_test(any_bytes_of_a_sequence_go_to_any_target),
        cmocka_unit_test(any_bytes_of_torch_cpu_go_to_any_target),
        cmocka_unit_test(torch_cpu_stops_when_it_is_not_wanted),
        cmocka_unit_test(torch_cpu_reads_ahead_within_the_memory_limit),
        cmocka_unit_test(what_cannot_be_filled_is_refused),
        cmocka_unit_test(threads_on_one_spec_get_the_right_values),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
