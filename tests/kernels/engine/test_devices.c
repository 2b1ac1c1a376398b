/* Which GPUs an engine takes, which device a spec gets, and what a failing GPU leads to. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/cuda/cuda.h"
#include "kernels/engine/reader.h"
#include "proto/program/device_list.h"
#include "standin.h"
#include "tests/support/support.h"

#define SECOND_UUID "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"

static struct engine engine;
static struct error error;

static bool open_listed(const char *devices, bool is_service)
{
    struct engine_options options = {.threads = 1, .is_service = is_service};
    assert_true(parse_device_list(text_of(devices), &options.devices, &error));
    return engine_open(&engine, &options, &error);
}

static int clean_up(void **state)
{
    (void)state;
    standin_fail(0, cudaSuccess);
    unsetenv("STANDIN_CORRUPT");
    unsetenv("STANDIN_EXCLUSIVE");
    engine_close(&engine);
    for (int ordinal = 0; ordinal < STANDIN_GPUS; ordinal++)
        cuda_reset(ordinal);
    return standin_resources() != 0;
}

static const char *pick(const char *query, enum purpose purpose)
{
    struct plan plan;
    plan_query(&plan, "%s", query);
    const struct device *device = engine_pick(&engine, &plan, purpose, &error);
    return device ? device->name : "none";
}

static void auto_streams_from_the_cpu_and_a_named_device_is_kept(void **state)
{
    (void)state;
    assert_true(open_listed("auto", true));
    assert_string_equal(pick("shape=100", FOR_STREAMING), "cpu");
    assert_string_equal(pick("shape=1e9", FOR_STREAMING), "cpu");
    assert_string_equal(pick("shape=1e9&device=cpu", FOR_KEEPING), "cpu");
    assert_string_equal(pick("shape=1&device=cuda:1", FOR_STREAMING), "cuda:1");
    assert_string_equal(pick("shape=1&device=" SECOND_UUID, FOR_STREAMING), "cuda:1");
    assert_string_equal(pick("shape=1", FOR_KEEPING), "cuda:0");
    assert_string_equal(pick("shape=1", FOR_KEEPING), "cuda:1");
    assert_string_equal(pick("shape=1&device=cuda:2", FOR_STREAMING), "none");
    assert_int_equal(error.status, STATUS_UNAVAILABLE);
}

/* Each byte of these scales takes a block of 32 float32 values. */
#define COSTLY "shape=1e6,1024&dist=normal&quant=mxfp8&part=scales"
#define COSTLY_BYTES ((uint64_t)512 << 10) /* the least that a GPU makes of it */

static struct tensor *open_stream(const char *query)
{
    struct plan plan;
    plan_query(&plan, "%s", query);
    struct tensor *tensor = tensor_open(&engine, &plan, FOR_STREAMING, &error);
    assert_non_null(tensor);
    return tensor;
}

static const char *reads_on(const char *query, uint64_t length)
{
    struct tensor *tensor = open_stream(query);
    struct reader reader;
    reader_open(&reader, tensor, 0, length);
    tensor_close(tensor);
    return reader.device->name;
}

static void auto_reads_only_a_costly_range_on_a_gpu(void **state)
{
    (void)state;
    assert_true(open_listed("auto", true));
    assert_string_equal(reads_on("shape=1e9&dist=normal", 4000000000), "cpu");
    assert_string_equal(reads_on(COSTLY, COSTLY_BYTES - 1), "cpu");
    assert_string_equal(reads_on(COSTLY "&device=cpu", COSTLY_BYTES), "cpu");
    assert_string_equal(reads_on(COSTLY, COSTLY_BYTES), "cuda:0");
    assert_string_equal(reads_on(COSTLY, COSTLY_BYTES), "cuda:1");
    engine.devices[1]->lost = true;
    assert_string_equal(reads_on(COSTLY, COSTLY_BYTES), "cpu");
    engine.devices[1]->lost = false;
}

static void the_cpu_finishes_a_read_whose_gpu_fails(void **state)
{
    (void)state;
    static uint8_t expected[1 << 16], scratch[4096];
    assert_true(open_listed("cpu,cuda:1", true));
    struct tensor *tensor = open_stream(COSTLY);
    assert_true(tensor_read(tensor, 0, sizeof expected, expected, &error));
    struct reader reader;
    reader_open(&reader, tensor, 0, COSTLY_BYTES);
    for (size_t at = 0; at < sizeof expected; at += sizeof scratch) {
        struct span span;
        assert_true(reader_next(&reader, scratch, sizeof scratch, &span, &error));
        assert_int_equal(span.length, sizeof scratch);
        assert_memory_equal(span.data, expected + at, span.length);
        if (at == 0) {
            assert_string_equal(reader.device->name, "cuda:1");
            standin_fail(1, cudaErrorMemoryAllocation);
        }
    }
    assert_string_equal(reader.device->name, "cpu");
    reader_close(&reader);
    tensor_close(tensor);
}

static void nothing_is_held_on_a_gpu_that_is_not_listed(void **state)
{
    static const char *const lists[] = {"cuda:1", SECOND_UUID, "cpu,cuda:1",
                                        ("cuda:1,1," SECOND_UUID)};
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        assert_true(open_listed(lists[k], true));
        assert_int_equal(engine.device_count, 2);
        assert_string_equal(pick("shape=1", FOR_KEEPING), "cuda:1");
        assert_string_equal(pick("shape=1", FOR_STREAMING),
                            strstr(lists[k], "cpu") ? "cpu" : "cuda:1");
        engine_close(&engine);
        assert_false(standin_has_context(0));
        clean_up(state);
    }
}

static void an_exclusive_gpu_is_taken_only_if_asked_for(void **state)
{
    (void)state;
    setenv("STANDIN_EXCLUSIVE", "0", 1);
    assert_true(open_listed("auto", true));
    assert_int_equal(engine.device_count, 2);
    assert_false(standin_has_context(0));
    engine_close(&engine);
    assert_true(open_listed("cpu,cuda:0", true));
    assert_string_equal(engine.devices[1]->name, "cuda:0");
}

static void a_gpu_that_disagrees_is_left_out(void **state)
{
    (void)state;
    setenv("STANDIN_CORRUPT", "0", 1);
    assert_true(open_listed("auto", true));
    assert_int_equal(engine.device_count, 2);
    assert_string_equal(engine.devices[1]->name, "cuda:1");
    assert_false(standin_has_context(0));
    engine_close(&engine);
    assert_false(open_listed("cuda:1,cuda:0", true));
    assert_non_null(strstr(error.detail, "disagrees"));
}

static void only_a_service_waits_for_the_driver(void **state)
{
    (void)state;
    standin_keep_failing(1, cudaErrorSystemNotReady);
    assert_false(open_listed("auto", true));
    assert_non_null(strstr(error.detail, "not ready"));
    engine_close(&engine);
    assert_true(open_listed("auto", false));
    assert_string_equal(pick("shape=1", FOR_KEEPING), "cpu");
    assert_int_equal(engine.device_count, 1);
    engine_close(&engine);
    standin_keep_failing(1, cudaErrorNoDevice);
    assert_true(open_listed("auto", true));
    assert_int_equal(engine.device_count, 1);
}

/* Under `auto` too, a service does not go on without a GPU that fails. */
static void any_cuda_call_may_fail_at_start_up(void **state)
{
    static const char *const lists[] = {"cuda:1", "auto"};
    setenv("STANDIN_NO_JUNK", "1", 1);
    for (size_t k = 0; k < COUNT_OF(lists); k++) {
        bool reached = true;
        for (unsigned n = 1; reached; n += k == 0 ? 1 : 7) {
            standin_fail(n, cudaErrorUnknown);
            const bool opened = open_listed(lists[k], true);
            reached = !standin_will_fail();
            assert_int_equal(opened, !reached);
            assert_int_equal(clean_up(state), 0);
        }
    }
}

static void a_full_gpu_is_left_out(void **state)
{
    (void)state;
    standin_fail(20, cudaErrorMemoryAllocation);
    assert_true(open_listed("auto", true));
    assert_int_equal(engine.device_count, 2);
    assert_false(standin_has_context(0));
}

static bool fill_on_gpu(void)
{
    struct plan plan;
    uint8_t out[16];
    plan_query(&plan, "shape=4");
    return fill_on(engine.devices[1], &plan, 0, plan.count, out, &error);
}

static void a_gpu_is_lost_only_if_it_keeps_failing(void **state)
{
    (void)state;
    assert_true(open_listed("cuda:1", true));
    for (int round = 0; round < 10; round++) {
        standin_fail(2, cudaErrorUnknown);
        assert_false(fill_on_gpu());
    }
    assert_null(engine_lost_device(&engine));
    assert_true(fill_on_gpu());
    standin_keep_failing(2, cudaErrorUnknown);
    assert_false(fill_on_gpu());
    assert_ptr_equal(engine_lost_device(&engine), engine.devices[1]);
}

static void cuda_does_not_survive_a_fork(void **state)
{
    (void)state;
    int status = 0;
    assert_true(open_listed("cuda:1", true));
    const pid_t child = fork();
    if (child == 0)
        _exit(fill_on_gpu() || !strstr(error.detail, "forked") ||
              cudaSetDevice(1) != cudaErrorInitializationError);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(fill_on_gpu());
}

#define TEST(name) cmocka_unit_test_teardown(name, clean_up)

/* The walk through the start-up's calls is slow, so it runs apart, given --walk. */
int main(int argc, char **argv)
{
    const struct CMUnitTest walks[] = {TEST(any_cuda_call_may_fail_at_start_up)};
    if (argc > 1 && strcmp(argv[1], "--walk") == 0)
        return cmocka_run_group_tests(walks, NULL, NULL);

    const struct CMUnitTest tests[] = {
        TEST(auto_streams_from_the_cpu_and_a_named_device_is_kept),
        TEST(auto_reads_only_a_costly_range_on_a_gpu),
        TEST(the_cpu_finishes_a_read_whose_gpu_fails),
        TEST(nothing_is_held_on_a_gpu_that_is_not_listed),
        TEST(an_exclusive_gpu_is_taken_only_if_asked_for),
        TEST(a_gpu_that_disagrees_is_left_out),
        TEST(only_a_service_waits_for_the_driver),
        TEST(a_full_gpu_is_left_out),
        TEST(a_gpu_is_lost_only_if_it_keeps_failing),
        TEST(cuda_does_not_survive_a_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
