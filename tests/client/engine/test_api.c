/* tensorwell_engine.h, on the CPU. */
#include <fenv.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/engine/tensorwell_engine.h"
#include "tests/support/support.h"

#define THREADS 4
#define LARGE "shape=2000000&dist=normal&mean=0.1&stddev=0.3"
#define LARGE_BYTES ((size_t)8000000)

static tw_tensor *open_spec(const char *spec)
{
    tw_tensor *tensor = NULL;
    assert_int_equal(tw_tensor_open(spec, &tensor), TW_ENGINE_OK);
    return tensor;
}

static uint8_t *make_large(void)
{
    tw_tensor *tensor = open_spec(LARGE);
    uint8_t *bytes = guarded_alloc(LARGE_BYTES);
    assert_int_equal(tw_tensor_fill(tensor, 0, LARGE_BYTES, bytes), TW_ENGINE_OK);
    tw_tensor_close(tensor);
    return bytes;
}

static void a_spec_is_described(void **state)
{
    (void)state;
    tw_tensor *tensor = open_spec("shape=9,8,7&slice=1:4,2&dtype=bf16&order=F&seed=6");
    const tw_description *description = tw_tensor_describe(tensor);
    assert_int_equal(description->rank, 2);
    assert_int_equal(description->shape[0], 3);
    assert_int_equal(description->shape[1], 7);
    assert_int_equal(description->column_major, 1);
    assert_string_equal(description->dtype, "bfloat16");
    assert_int_equal(description->element_bytes, 2);
    assert_int_equal(description->bytes, 42);
    assert_int_equal(description->seed, 6);
    assert_null(description->warning);
    tw_tensor_close(tensor);

    tensor = open_spec("shape=99&dtype=e4m3&dist=normal&stddev=1e-9");
    assert_non_null(tw_tensor_describe(tensor)->warning);
    tw_tensor_close(tensor);
}

static void mistakes_are_named_and_write_nothing(void **state)
{
    (void)state;
    tw_tensor *tensor = NULL;
    assert_int_equal(tw_tensor_open("shape=4&dtype=f33", &tensor), TW_ENGINE_ERROR_SPEC);
    assert_null(tensor);
    assert_string_equal(tw_engine_error_field(), "dtype");
    assert_non_null(strstr(tw_engine_error_message(), "f33"));
    assert_int_equal(tw_tensor_open(NULL, &tensor), TW_ENGINE_ERROR_ARGUMENT);
    assert_string_equal(tw_engine_error_field(), "");
    assert_int_equal(tw_tensor_open("shape=4", NULL), TW_ENGINE_ERROR_ARGUMENT);

    uint8_t out[32] = {0};
    const uint8_t zeros[sizeof out] = {0};
    tensor = open_spec("shape=4");
    assert_int_equal(tw_tensor_fill(NULL, 0, 1, out), TW_ENGINE_ERROR_ARGUMENT);
    assert_int_equal(tw_tensor_fill(tensor, 0, 1, NULL), TW_ENGINE_ERROR_ARGUMENT);
    assert_int_equal(tw_tensor_fill(tensor, 1, 16, out), TW_ENGINE_ERROR_ARGUMENT);
    assert_int_equal(tw_tensor_fill(tensor, UINT64_MAX, 2, out), TW_ENGINE_ERROR_ARGUMENT);
    assert_int_equal(tw_tensor_fill_gpu(tensor, 0, 4, out, -1, NULL), TW_ENGINE_ERROR_ARGUMENT);
    assert_int_equal(tw_tensor_fill(tensor, 16, 0, NULL), TW_ENGINE_OK);
    tw_tensor_close(tensor);

    tensor = open_spec("shape=4&device=cpu");
    assert_int_equal(tw_tensor_fill_gpu(tensor, 0, 4, out, 0, NULL), TW_ENGINE_ERROR_SPEC);
    assert_string_equal(tw_engine_error_field(), "device");
    assert_memory_equal(out, zeros, sizeof out);
    tw_tensor_close(tensor);
    tw_tensor_close(NULL);
}

struct part {
    tw_tensor *tensor;
    uint8_t *whole;
    size_t offset, length;
    tw_engine_status status;
};

static void *fill_part(void *argument)
{
    struct part *part = argument;
    part->status =
        tw_tensor_fill(part->tensor, part->offset, part->length, part->whole + part->offset);
    return NULL;
}

/* The first test, so that the threads also race to start the engine. */
static void threads_share_a_tensor(void **state)
{
    (void)state;
    tw_tensor *tensor = open_spec(LARGE);
    uint8_t *found = guarded_alloc(LARGE_BYTES);
    const size_t share = LARGE_BYTES / THREADS + 1; /* it cuts elements */
    struct part parts[THREADS];
    pthread_t threads[THREADS];
    for (size_t k = 0; k < THREADS; k++) {
        parts[k] = (struct part){
            .tensor = tensor,
            .whole = found,
            .offset = k * share,
            .length = min_u64(share, LARGE_BYTES - k * share),
        };
        assert_int_equal(pthread_create(&threads[k], NULL, fill_part, &parts[k]), 0);
    }
    for (size_t k = 0; k < THREADS; k++) {
        pthread_join(threads[k], NULL);
        assert_int_equal(parts[k].status, TW_ENGINE_OK);
    }
    uint8_t *expected = make_large();
    assert_memory_equal(found, expected, LARGE_BYTES);
    guarded_free(expected, LARGE_BYTES);
    guarded_free(found, LARGE_BYTES);
    tw_tensor_close(tensor);
}

static void the_rounding_mode_changes_nothing_and_is_kept(void **state)
{
    (void)state;
    uint8_t *expected = make_large();
    fesetround(FE_UPWARD);
    uint8_t *found = make_large();
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    assert_memory_equal(found, expected, LARGE_BYTES);
    guarded_free(expected, LARGE_BYTES);
    guarded_free(found, LARGE_BYTES);
}

static void a_forked_child_fills_from_its_parents_tensor(void **state)
{
    (void)state;
#ifdef __SANITIZE_THREAD__
    skip(); /* it allows no threads after a fork */
#endif
    uint8_t *expected = make_large(), *found = guarded_alloc(LARGE_BYTES);
    tw_tensor *tensor = open_spec(LARGE);
    assert_int_equal(tw_tensor_fill(tensor, 0, 1, found), TW_ENGINE_OK);
    const pid_t child = fork();
    if (child == 0) {
        const bool filled = tw_tensor_fill(tensor, 0, LARGE_BYTES, found) == TW_ENGINE_OK;
        _exit(filled && memcmp(found, expected, LARGE_BYTES) == 0 ? 0 : 1);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    guarded_free(expected, LARGE_BYTES);
    guarded_free(found, LARGE_BYTES);
    tw_tensor_close(tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_tensor),
        cmocka_unit_test(a_spec_is_described),
        cmocka_unit_test(mistakes_are_named_and_write_nothing),
        cmocka_unit_test(the_rounding_mode_changes_nothing_and_is_kept),
        cmocka_unit_test(a_forked_child_fills_from_its_parents_tensor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
