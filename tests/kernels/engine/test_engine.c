/* Readers on every device, from many threads. */
#include <stdlib.h>
#include <string.h>

#include "proto/formats/tensor_file.h"
#include "standin.h"
#include "tests/support/support.h"

#define READERS 12

static void an_empty_tensor_launches_nothing(void **state)
{
    struct plan plan;
    struct error error;
    uint8_t header[128];
    const uint64_t before = standin_launches();
    plan_query(&plan, "shape=5,0,1&dist=normal&device=cuda");
    struct file *file = tensor_file(&(struct request){.format = FORMAT_NPY}, &plan, *state, &error);
    assert_int_equal(file->size, sizeof header);
    assert_true(file_read_at(file, 0, sizeof header, header, &error));
    file_close(file);
    assert_int_equal(standin_launches(), before);
}

struct reading {
    struct engine *engine;
    const struct plan *plan;
    const uint8_t *whole;
    unsigned number;
    bool ok;
};

/* Any byte range in chunks of any size; every other one is abandoned half way. */
static bool read_range(const struct reading *reading, struct device *device, bool abandon)
{
    const uint64_t offset = random_below(reading->plan->bytes / 4);
    const uint64_t length = reading->plan->bytes - offset - random_below(1000);
    const size_t capacity = 300000;
    uint8_t *scratch = malloc(capacity);
    struct reader reader;
    struct error error;
    bool ok = true;
    struct tensor *tensor = tensor_open_on(device, reading->plan, &error);
    reader_open(&reader, tensor, offset, length);
    for (uint64_t at = offset; ok && at < offset + (abandon ? length / 2 : length);) {
        struct span span;
        ok = reader_next(&reader, scratch, 1 + random_below(random_below(4) ? capacity : 20), &span,
                         &error) &&
             span.length > 0 && memcmp(span.data, reading->whole + at, span.length) == 0;
        at += ok ? span.length : 0;
    }
    reader_close(&reader);
    tensor_close(tensor);
    free(scratch);
    return ok;
}

static void *read_ranges(void *argument)
{
    struct reading *reading = argument;
    for (unsigned k = 0; k < reading->number; k++)
        random_below(2); /* each thread has its own place in the sequence */
    reading->ok = read_range(reading, reading->engine->devices[reading->number % 2], true) &&
                  read_range(reading, reading->engine->devices[reading->number % 3], false);
    return NULL;
}

static void more_readers_than_slabs(void **state)
{
    struct engine *engine = *state;
    struct reading readings[READERS];
    pthread_t threads[READERS];
    struct plan plan;
    struct error error;
    plan_query(&plan, "shape=330001&dtype=complex128");
    uint8_t *whole = guarded_alloc(plan.bytes);
    assert_true(fill_on(engine->devices[0], &plan, 0, plan.count, whole, &error));
    const size_t free_before[] = {engine->devices[0]->free_count, engine->devices[1]->free_count};
    for (unsigned k = 0; k < READERS; k++) {
        readings[k] = (struct reading){engine, &plan, whole, k, false};
        assert_int_equal(pthread_create(&threads[k], NULL, read_ranges, &readings[k]), 0);
    }
    for (unsigned k = 0; k < READERS; k++)
        pthread_join(threads[k], NULL);
    for (unsigned k = 0; k < READERS; k++)
        assert_true(readings[k].ok);
    assert_int_equal(engine->devices[0]->free_count, free_before[0]);
    assert_int_equal(engine->devices[1]->free_count, free_before[1]);
    guarded_free(whole, plan.bytes);
}

static void idle_readers_stop_nobody(void **state)
{
    struct device *gpu = ((struct engine *)*state)->devices[1];
    struct reader readers[20];
    struct plan plan;
    struct error error;
    uint8_t expected[16], scratch[16];
    plan_query(&plan, "shape=1e9&dist=bits");
    walk(&scalar_stages, &plan, 0, 4, expected);
    struct tensor *tensor = tensor_open_on(gpu, &plan, &error);
    for (size_t k = 0; k < COUNT_OF(readers); k++) {
        struct span span;
        reader_open(&readers[k], tensor, 0, plan.bytes);
        assert_true(reader_next(&readers[k], scratch, sizeof scratch, &span, &error));
        assert_memory_equal(span.data, expected, sizeof expected);
    }
    for (size_t k = 0; k < COUNT_OF(readers); k++)
        reader_close(&readers[k]);
    tensor_close(tensor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_tensor_launches_nothing),
        cmocka_unit_test(more_readers_than_slabs),
        cmocka_unit_test(idle_readers_stop_nobody),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
