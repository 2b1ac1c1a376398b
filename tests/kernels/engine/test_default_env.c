/* The engine in somebody else's process: float modes, forks, signals, logs and untouched GPUs. */
#include <dirent.h>
#include <fenv.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels/cuda/cuda.h"
#include "proto/spec/xxh3.h"
#include "standin.h"
#include "tests/support/host_modes.h"
#include "tests/support/support.h"

#define LARGE "shape=2e6&dist=bits" /* enough to be shared among the threads */

static struct engine engine;
static struct error error;
static char logged[1024];

static void remember(void *context, const char *message)
{
    snprintf(context, sizeof logged, "%s", message);
}

static int start(void **state)
{
    (void)state;
    const struct engine_options options = {.threads = 3, .log = {remember, logged}};
    logged[0] = '\0';
    return !engine_open(&engine, &options, &error);
}

static int stop(void **state)
{
    (void)state;
    unsetenv("STANDIN_CORRUPT");
    unsetenv("STANDIN_EXCLUSIVE");
    engine_close(&engine);
    for (int ordinal = 0; ordinal < STANDIN_GPUS; ordinal++)
        cuda_reset(ordinal);
    return 0;
}

/* A hash of the tensor, or 0 if it cannot be made. */
static uint64_t make_planned(const struct plan *plan)
{
    struct error cause;
    struct tensor *tensor = tensor_open(&engine, plan, FOR_STREAMING, &cause);
    uint8_t *bytes = malloc(plan->bytes);
    const bool ok = tensor && tensor_read(tensor, 0, plan->bytes, bytes, &cause);
    const uint64_t hash = ok ? xxh3_64(bytes, plan->bytes) : 0;
    if (!ok)
        error = cause;
    free(bytes);
    tensor_close(tensor);
    return hash;
}

static uint64_t make(const char *query)
{
    struct plan plan;
    plan_query(&plan, "%s", query);
    return make_planned(&plan);
}

/* The engine is opened under each mode, so its self-test and its threads start there too. */
static void the_hosts_float_modes_change_nothing_and_stay(void **state)
{
    static const int roundings[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    static const char *const queries[] = {
        "shape=2e6&dist=normal&mean=0.1&stddev=0.3",
        "shape=999&low=-1e-40&high=1e-39",
        "shape=999&dist=truncated_normal&dtype=float64&low=0.7&mean=1e-310",
        "dist=range&start=0.6&stop=0.9&step=0.1&dtype=bf16",
        "shape=999&dist=normal&generator=tensorflow&dtype=float16&stddev=1e-5",
    };
    uint64_t expected[COUNT_OF(queries)];
    for (size_t k = 0; k < COUNT_OF(queries); k++)
        expected[k] = make(queries[k]);
    for (size_t r = 0; r < COUNT_OF(roundings); r++) {
        stop(state);
        fesetround(roundings[r]);
        flush_to_zero();
        bool same = start(state) == 0;
        for (size_t k = 0; same && k < COUNT_OF(queries); k++)
            same = expected[k] != 0 && make(queries[k]) == expected[k];
        const bool stayed = fegetround() == roundings[r] && flushes_to_zero();
        fesetenv(FE_DFL_ENV);
        assert_true(same && stayed);
        assert_string_equal(logged, "");
    }
}

static void a_gpu_is_opened_when_a_tensor_needs_it(void **state)
{
    (void)state;
    const uint64_t expected = make(LARGE);
    assert_false(standin_has_context(0) || standin_has_context(1));
    assert_int_equal(make(LARGE "&device=cuda:1"), expected);
    assert_true(standin_has_context(1) && !standin_has_context(0));
    assert_int_equal(make("shape=4&device=cuda:2"), 0);
    assert_non_null(strstr(error.detail, "the last GPU here is cuda:1"));
    assert_int_not_equal(make("shape=4&device=cuda"), 0);
    assert_true(standin_has_context(0));
}

static void an_exclusive_gpu_is_for_those_who_ask_in_any_order(void **state)
{
    (void)state;
    struct plan any, asking;
    plan_query(&any, "shape=4");
    plan_query(&asking, "shape=4&device=cuda");
    setenv("STANDIN_EXCLUSIVE", "0", 1);
    for (int round = 0; round < 2; round++) {
        assert_string_equal(engine_pick(&engine, &any, FOR_KEEPING, &error)->name, "cuda:1");
        assert_string_equal(engine_pick(&engine, &asking, FOR_KEEPING, &error)->name, "cuda:0");
    }
}

static void messages_go_to_the_callback(void **state)
{
    (void)state;
    setenv("STANDIN_CORRUPT", "0", 1);
    assert_int_equal(make("shape=4&device=cuda"), make("shape=4"));
    assert_non_null(strstr(logged, "cuda:0 is disabled"));
}

static size_t thread_count(void)
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* The signal is blocked here, so it stays pending unless a worker takes it, which would be fatal.
 */
static void threads_start_when_needed_and_take_no_signals(void **state)
{
    (void)state;
    const size_t before = thread_count();
    make("shape=1000");
    assert_true(thread_count() <= before);
    make(LARGE);
    assert_true(thread_count() >= 3);
    sigset_t signals;
    int received = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    make(LARGE);
    assert_int_equal(sigwait(&signals, &received), 0);
    assert_int_equal(received, SIGUSR1);
}

static atomic_bool keep_filling;

static void *fill_for_ever(void *plan)
{
    while (keep_filling)
        make_planned(plan);
    return NULL;
}

static bool child_is_right(uint64_t expected)
{
    alarm(60); /* a lock that stayed held would be a hang */
    const bool right = make(LARGE) == expected && thread_count() == 3 &&
                       make("shape=4&device=cuda") == 0 && strstr(error.detail, "forked");
    engine_close(&engine);
    /* CUDA's state is the process's, so a new engine is no better off. */
    return right && start(NULL) == 0 && make("shape=4&device=cuda") == 0 &&
           strstr(error.detail, "forked");
}

static void a_child_forked_in_mid_fill_works_on_the_cpu(void **state)
{
    (void)state;
    /* ASan can be forked with a lock held, and TSan lets no such child start threads. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip();
#endif
    struct plan plan;
    pthread_t filler;
    const uint64_t expected = make(LARGE "&device=cuda");
    plan_query(&plan, LARGE);
    keep_filling = true;
    assert_int_equal(pthread_create(&filler, NULL, fill_for_ever, &plan), 0);
    int statuses = 0;
    for (int round = 0; round < 10; round++) {
        int status = 0;
        const pid_t child = fork();
        if (child == 0)
            _exit(!child_is_right(expected));
        waitpid(child, &status, 0);
        statuses |= status;
    }
    keep_filling = false;
    pthread_join(filler, NULL);
    assert_int_equal(statuses, 0);
    assert_int_equal(make(LARGE "&device=cuda"), expected);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_hosts_float_modes_change_nothing_and_stay),
        TEST(a_gpu_is_opened_when_a_tensor_needs_it),
        TEST(an_exclusive_gpu_is_for_those_who_ask_in_any_order),
        TEST(messages_go_to_the_callback),
        TEST(threads_start_when_needed_and_take_no_signals),
        TEST(a_child_forked_in_mid_fill_works_on_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
