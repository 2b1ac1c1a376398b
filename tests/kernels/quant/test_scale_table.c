/* The scales that a manifest's tensors share: what they save, and that they change no byte. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "proto/manifest/manifest.h"
#include "tests/kernels/quant/counted_values.h"
#include "tests/support/support.h"

#define THREADS 4
#define READ_BYTES 3000 /* so that reads cut blocks anywhere */

static struct tensor *open_part(struct engine *engine, const char *source, const char *keys)
{
    char query[256];
    struct error error;
    snprintf(query, sizeof query, "%s&%s", source, keys);
    struct tensor *tensor =
        manifest_open(&(struct manifest_tensor){.name = "w", .query = query}, engine, &error);
    assert_non_null(tensor);
    return tensor;
}

/* What a tensor gives with no table and no cache. */
static uint8_t *expected_of(const struct tensor *tensor)
{
    struct plan plan = tensor->plan;
    plan.quant.cache = NULL;
    plan.quant.table = NULL;
    uint8_t *expected = malloc(plan.bytes);
    walk(&scalar_stages, &plan, 0, plan.count, expected);
    return expected;
}

/* Checks a whole part, and returns how many values of the source it took. */
static uint64_t read_part(struct engine *engine, const char *source, const char *keys)
{
    struct tensor *tensor = open_part(engine, source, keys);
    const size_t bytes = tensor->plan.bytes;
    uint8_t *expected = expected_of(tensor), *found = guarded_alloc(bytes);
    struct error error;
    computed = 0;
    assert_true(tensor_read(tensor, 0, bytes, found, &error));
    assert_same_bytes(expected, found, bytes, "a part", &tensor->plan);
    guarded_free(found, bytes);
    free(expected);
    tensor_close(tensor);
    return computed;
}

static void scales_after_their_codes_cost_nothing(void **state)
{
    static const char *const sources[] = {
        "shape=3,100,512&quant=mxfp4",
        "shape=300,512&quant=mxfp8&dist=constant&value=0",
        "shape=300,512&quant=nvfp4&dtype=bf16",
        "shape=300,512&quant=int4&dtype=f16",
        "shape=300,500&quant=fp8",
        "shape=100000&quant=int8",
    };
    for (size_t k = 0; k < COUNT_OF(sources); k++) {
        assert_true(read_part(*state, sources[k], "part=values") > 0);
        assert_int_equal(read_part(*state, sources[k], "part=scales"), 0);
    }
}

static void large_blocks_after_their_scales_take_one_pass(void **state)
{
    static const char *const sources[] = {
        "shape=300,500&quant=fp8&seed=1",
        "shape=300,500&quant=fp8&dtype=f16&high=1e-3",
        "shape=2,15,5000&quant=int8&dtype=bf16",
        "shape=300,500&quant=fp8&dtype=bf16&scale_dtype=float32&scale_rounding=ceil",
    };
    for (size_t k = 0; k < COUNT_OF(sources); k++) {
        assert_int_equal(read_part(*state, sources[k], "part=scales"), 150000);
        assert_int_equal(read_part(*state, sources[k], "part=values"), 150000);
        assert_int_equal(read_part(*state, sources[k], "part=dequantized"), 150000);
    }
}

static void slices_of_the_same_blocks_share_their_scales(void **state)
{
    const char *source = "shape=4,600,512&quant=fp8";
    read_part(*state, source, "part=scales&slice=2,1:3,1:");
    assert_int_equal(read_part(*state, source, "slice=2,130:380,200:"), 250 * 312);
    read_part(*state, "shape=4,600,512&quant=mxfp4", "slice=1::2,7:500,16:100");
    assert_int_equal(
        read_part(*state, "shape=4,600,512&quant=mxfp4", "part=scales&slice=1::2,7:500,1:7"), 0);
}

static void sources_that_differ_in_any_key_share_nothing(void **state)
{
    static const char *const others[] = {
        "",
        "seed=1",
        "stream=1",
        "stddev=2",
        "mean=1",
        "dtype=bf16",
        "dtype=bf16&scale_dtype=float32",
        "scale_rounding=ceil",
        "block=127x128",
        "sparsity=0.9",
        "triangle=lower",
        "slice=0",
        "slice=1",
        "slice=:,1",
        "slice=:,:,:1",
        "slice=:,::2",
        "order=F",
    };
    for (size_t k = 0; k < COUNT_OF(others); k++)
        read_part(*state, "shape=2,380,256&dist=normal&quant=fp8&part=scales", others[k]);
    read_part(*state, "shape=2,380,256&dist=normal&quant=int8&block=128x128", "part=scales");
    read_part(*state, "shape=300,256&quant=nvfp4&part=scales", "global_scale=4");
    read_part(*state, "shape=300,256&quant=nvfp4&part=scales", "global_scale=8");
}

struct reading {
    struct tensor *tensor;
    uint8_t *out;
    bool ok;
};

static void *read_in_pieces(void *argument)
{
    struct reading *reading = argument;
    const uint64_t bytes = reading->tensor->plan.bytes;
    struct error error;
    for (uint64_t at = 0; reading->ok && at < bytes; at += READ_BYTES)
        reading->ok = tensor_read(reading->tensor, at, min_u64(READ_BYTES, bytes - at),
                                  reading->out + at, &error);
    return NULL;
}

static void threads_fill_a_table_while_others_read_it(void **state)
{
    static const char *const sources[] = {"shape=500,1024&quant=mxfp4", "shape=500,700&quant=fp8"};
    for (size_t k = 0; k < COUNT_OF(sources); k++) {
        struct reading readings[THREADS];
        pthread_t threads[THREADS];
        for (size_t t = 0; t < THREADS; t++) {
            struct tensor *tensor = open_part(*state, sources[k], t % 2 ? "part=scales" : "");
            readings[t] =
                (struct reading){.tensor = tensor, .out = malloc(tensor->plan.bytes), .ok = true};
            assert_int_equal(pthread_create(&threads[t], NULL, read_in_pieces, &readings[t]), 0);
        }
        for (size_t t = 0; t < THREADS; t++) {
            const struct plan *plan = &readings[t].tensor->plan;
            uint8_t *expected = expected_of(readings[t].tensor);
            assert_int_equal(pthread_join(threads[t], NULL), 0);
            assert_true(readings[t].ok);
            assert_same_bytes(expected, readings[t].out, plan->bytes, "a part", plan);
            free(expected);
            free(readings[t].out);
            tensor_close(readings[t].tensor);
        }
    }
}

static void the_store_keeps_to_its_limit(void **state)
{
    struct engine *engine = *state;
    const char *small = "shape=300,512&quant=mxfp4&seed=7";
    const char *large = "shape=30,1048576,32&quant=mxfp4"; /* 30 MiB of scales */
    read_part(engine, small, "part=values");
    struct tensor *first = open_part(engine, large, "seed=1");
    struct tensor *second = open_part(engine, large, "seed=2");
    struct tensor *third = open_part(engine, large, "seed=3");
    assert_true(first->plan.quant.table && second->plan.quant.table && !third->plan.quant.table);
    assert_int_equal(read_part(engine, small, "part=scales"), 0); /* a refusal evicts nothing */
    tensor_close(third);
    tensor_close(first);

    third = open_part(engine, large, "seed=3"); /* in place of all that are idle */
    assert_non_null(third->plan.quant.table);
    assert_true(engine->scales.bytes <= SCALE_STORE_BYTES);
    assert_true(read_part(engine, small, "part=scales") > 0);
    tensor_close(second);
    tensor_close(third);

    struct tensor *vast = open_part(engine, "shape=1e9,1e9&quant=int8", "block=1x1");
    assert_null(vast->plan.quant.table);
    tensor_close(vast);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scales_after_their_codes_cost_nothing),
        cmocka_unit_test(large_blocks_after_their_scales_take_one_pass),
        cmocka_unit_test(slices_of_the_same_blocks_share_their_scales),
        cmocka_unit_test(sources_that_differ_in_any_key_share_nothing),
        cmocka_unit_test(threads_fill_a_table_while_others_read_it),
        cmocka_unit_test(the_store_keeps_to_its_limit),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
