/* A stream under `auto` goes where it is faster. Time here is simulated: it passes only when a
 * device or the consumer is charged for bytes, so nothing depends on this machine's speed. */
#include <string.h>
#include <time.h>

#include "kernels/engine/reader.h"
#include "standin.h"
#include "tests/support/support.h"

#define MIB ((uint64_t)1 << 20)
#define PIECE_BYTES ((size_t)256 << 10)

enum {
    CPU,
    FIRST_GPU,
    SECOND_GPU,
    DEVICES
};

static struct engine engine;
static double now;
static struct speeds {
    double devices[DEVICES], consumer; /* seconds for each MiB */
} speeds;
static uint64_t charged[DEVICES];

/* NOLINTBEGIN(bugprone-reserved-identifier): the test is linked with --wrap=clock_gettime */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    for (size_t k = 0; k < engine.device_count; k++) {
        const uint64_t made = engine.devices[k]->generated_bytes;
        now += (double)(made - charged[k]) / MIB * speeds.devices[k];
        charged[k] = made;
    }
    time->tv_sec = (time_t)now;
    time->tv_nsec = (long)((now - (double)time->tv_sec) * 1e9);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int start(void **state)
{
    (void)state;
    struct error error;
    memset(charged, 0, sizeof charged);
    return !engine_open(&engine, &(struct engine_options){.threads = 1, .opens_gpus_now = true},
                        &error);
}

static int stop(void **state)
{
    (void)state;
    engine_close(&engine);
    return 0;
}

struct stream {
    struct plan plan;
    struct tensor *tensor;
    struct reader reader;
};

/* From an odd byte, so that a move falls inside an element. */
static void open_stream(struct stream *stream, const char *keys)
{
    struct error error;
    plan_query(&stream->plan, "shape=1e12&dtype=uint64&dist=range&%s", keys);
    stream->tensor = tensor_open(&engine, &stream->plan, FOR_STREAMING, &error);
    reader_open(&stream->reader, stream->tensor, 3, stream->plan.bytes - 3);
}

static void close_stream(struct stream *stream)
{
    reader_close(&stream->reader);
    tensor_close(stream->tensor);
}

/* Checks the next MiB, and gives the share of them that a device made. */
static double read_on(struct stream *stream, uint64_t mebibytes, size_t device)
{
    static uint8_t scratch[PIECE_BYTES], expected[PIECE_BYTES + 16];
    const uint64_t before = engine.devices[device]->generated_bytes;
    const uint64_t first = stream->reader.position;
    while (stream->reader.position < first + mebibytes * MIB) {
        const uint64_t at = stream->reader.position;
        struct span span;
        struct error error;
        assert_true(reader_next(&stream->reader, scratch, PIECE_BYTES - 1, &span, &error));
        walk(&scalar_stages, &stream->plan, at / 8, span.length / 8 + 2, expected);
        assert_int_equal(memcmp(span.data, expected + at % 8, span.length), 0);
        now += (double)span.length / MIB * speeds.consumer;
    }
    return (double)(engine.devices[device]->generated_bytes - before) /
           (double)(stream->reader.position - first);
}

static void a_cpu_that_keeps_up_does_it_all(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.009, 0, 0}, 0.01};
    open_stream(&stream, "");
    assert_true(read_on(&stream, 32, CPU) == 1);
    close_stream(&stream);
}

static void a_named_cpu_does_it_all(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.1, 0, 0}, 0.001};
    open_stream(&stream, "device=cpu");
    assert_true(read_on(&stream, 8, CPU) == 1);
    close_stream(&stream);
}

static void a_faster_gpu_takes_over_until_the_cpu_recovers(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.1, 0.005, 0.005}, 0.02};
    open_stream(&stream, "");
    assert_true(read_on(&stream, 32, CPU) < 0.1);
    speeds.devices[CPU] = 0.01;
    read_on(&stream, 24, CPU);
    assert_true(read_on(&stream, 16, CPU) == 1);
    close_stream(&stream);
}

static void a_busy_gpu_is_tried_once_for_all_streams(void **state)
{
    (void)state;
    struct stream streams[4];
    speeds = (struct speeds){{0.02, 0.1, 0.1}, 0.001};
    for (size_t k = 0; k < COUNT_OF(streams); k++) {
        open_stream(&streams[k], "");
        const double share = read_on(&streams[k], 8, CPU);
        assert_true(k < STANDIN_GPUS ? share > 0.9 && share < 1 : share == 1);
        close_stream(&streams[k]);
    }
}

static void the_idle_gpu_is_found_beside_a_busy_one(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.1, 0.5, 0.001}, 0.01};
    open_stream(&stream, "");
    read_on(&stream, 24, CPU);
    assert_true(read_on(&stream, 32, SECOND_GPU) > 0.9);
    close_stream(&stream);
}

static void the_cpu_goes_on_where_a_gpu_failed(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.1, 0.001, 0.001}, 0.001};
    open_stream(&stream, "");
    assert_true(read_on(&stream, 4, CPU) < 0.5);
    standin_fail(3, cudaErrorUnknown);
    assert_true(read_on(&stream, 8, CPU) > 0.5);
    assert_false(standin_will_fail());
    close_stream(&stream);
}

static void a_stream_of_small_tensors_moves_too(void **state)
{
    (void)state;
    struct stream stream;
    speeds = (struct speeds){{0.008, 0.0005, 0.0005}, 0.001};
    open_stream(&stream, "");
    double on_cpu = 0;
    for (uint64_t left = 32; left > 0; left--) {
        reader_close(&stream.reader);
        reader_continue(&stream.reader, stream.tensor, 0, MIB, (left - 1) * MIB);
        on_cpu += read_on(&stream, 1, CPU);
    }
    assert_true(on_cpu < 4);
    close_stream(&stream);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_cpu_that_keeps_up_does_it_all),
        TEST(a_named_cpu_does_it_all),
        TEST(a_faster_gpu_takes_over_until_the_cpu_recovers),
        TEST(a_stream_of_small_tensors_moves_too),
        TEST(a_busy_gpu_is_tried_once_for_all_streams),
        TEST(the_idle_gpu_is_found_beside_a_busy_one),
        TEST(the_cpu_goes_on_where_a_gpu_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
