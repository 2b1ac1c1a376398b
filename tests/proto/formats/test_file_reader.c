/* For every kind of file: reads in any order give the bytes of one pass, and file_locate names the
 * element that those bytes hold. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/folders/recipe/recipe.h"
#include "proto/folders/zarr/zarr.h"
#include "proto/formats/tensor_file.h"
#include "proto/spec/form.h"
#include "tests/support/support.h"

#define READS 150
#define PROBES 100

/* A field for each of Parquet's codings, with long and short runs. A name such as t1 stands for
 * torch-cpu with that seed, which the oracle relies on. */
#define FIELDS(axis)                                                                               \
    "\"tensors\": {"                                                                               \
    "\"big\": {\"shape\": [" axis "70001], \"dtype\": \"uint8\"},"                                 \
    "\"empty\": {\"shape\": [" axis "0]},"                                                         \
    "\"mask\": {\"shape\": [" axis "4001], \"dtype\": \"bool\"},"                                  \
    "\"short\": {\"shape\": [" axis "5003], \"dtype\": \"int16\"},"                                \
    "\"small\": {\"shape\": [" axis "3], \"dtype\": \"float64\"},"                                 \
    "\"t1\": {\"shape\": [" axis "5], \"generator\": \"torch-cpu\", \"seed\": 1}}"
#define SAMPLE_BYTES (70001 + 4001 + 2 * 5003 + 8 * 3 + 4 * 5)

static struct error error;

/* Mostly short, sometimes as long as the rest. */
static size_t random_length(uint64_t left)
{
    return min_u64(left, 1 + random_below((uint64_t)1 << random_below(21)));
}

static void read_by_spans(struct file *file, uint64_t offset, size_t length, uint8_t *out)
{
    struct span span;
    for (size_t done = 0; done < length; done += span.length) {
        assert_true(file_span_at(file, offset + done, out + done, length - done, &span, &error));
        assert_in_range(span.length, 1, length - done);
        memmove(out + done, span.data, span.length);
    }
}

/* Seeks, streaks of consecutive reads, and prepared ranges that are left early or overrun. */
static void check_reads(struct file *file, const uint8_t *expected)
{
    uint64_t offset = file->size;
    for (int k = 0; k < READS; k++) {
        if (offset == file->size || random_below(3) == 0)
            offset =
                random_below(2) ? random_below(file->size) : file->size - random_length(file->size);
        if (random_below(4) == 0)
            assert_true(file_prepare(file, offset, random_length(file->size - offset), &error));
        const size_t length = random_length(file->size - offset);
        uint8_t *found = guarded_alloc(length);
        if (random_below(2))
            assert_true(file_read_at(file, offset, length, found, &error));
        else
            read_by_spans(file, offset, length, found);
        assert_int_equal(memcmp(found, expected + offset, length), 0);
        guarded_free(found, length);
        offset += length;
    }
}

/* The first element, from the tensor that the location names, with no file. */
static uint64_t located_element(const struct file_location *at, struct engine *engine)
{
    const struct shape_text shape = shape_text(at->shape, at->rank, ",");
    struct plan plan;
    uint64_t element = 0;
    if (strcmp(at->name, "t1") == 0)
        plan_query(&plan, "shape=%s&generator=torch-cpu&seed=1", shape.text);
    else
        plan_query(&plan, "shape=%s&dtype=%s&name=%s", shape.text, at->dtype->name, at->name);
    assert_true(fill_on(engine->devices[0], &plan, at->element, 1, (uint8_t *)&element, &error));
    return element;
}

/* Where the located element begins in the file. */
static uint64_t element_start(const struct file *file, uint64_t offset,
                              const struct file_location *at)
{
    struct file_location before;
    while (offset > 0 && file_locate(file, offset - 1, &before) &&
           strcmp(before.name, at->name) == 0 && before.element == at->element)
        offset--;
    return offset;
}

static void check_location(const struct file *file, uint64_t offset, const uint8_t *bytes,
                           struct engine *engine)
{
    struct file_location at;
    const bool is_tensor = file_locate(file, offset, &at);
    assert_in_range(at.length, 1, file->size - offset);
    if (!is_tensor)
        return;
    uint64_t stored = 0;
    memcpy(&stored, bytes + element_start(file, offset, &at), at.dtype->size);
    if (at.packed > 0)
        stored &= 1;
    assert_int_equal(stored, located_element(&at, engine));
}

/* Closes the file, and returns how many of its bytes belong to tensors. */
static uint64_t check_file(struct file *file, struct engine *engine)
{
    assert_non_null(file);
    uint8_t *bytes = malloc(file->size + 1);
    uint64_t tensor_bytes = 0;
    assert_true(file_prepare(file, 0, file->size, &error));
    assert_true(file_read_at(file, 0, file->size, bytes, &error));
    if (file->size > 0)
        check_reads(file, bytes);
    for (int k = 0; file->size > 0 && k < PROBES; k++)
        check_location(file, random_below(file->size), bytes, engine);
    struct file_location at;
    for (uint64_t offset = 0, k = 0; offset < file->size; offset += at.length) {
        if (!file_locate(file, offset, &at))
            continue;
        tensor_bytes += at.length;
        if (k++ < PROBES)
            check_location(file, offset + at.length - 1, bytes, engine);
    }
    free(bytes);
    file_close(file);
    return tensor_bytes;
}

static uint64_t check_folder(struct folder *folder, struct engine *engine)
{
    uint64_t tensor_bytes = 0;
    assert_non_null(folder);
    for (uint64_t number = 0; number < folder->file_count; number++)
        tensor_bytes += check_file(folder_open(folder, number, engine, &error), engine);
    folder_destroy(folder);
    return tensor_bytes;
}

static void a_lone_tensor(void **state)
{
    static const char *const queries[] = {
        "shape=3,1000001&name=x&dtype=int16",
        "shape=900001&name=x&format=npy&device=cuda",
        "shape=5,7&name=x&format=safetensors&dtype=float64",
        "shape=&name=x&format=protobuf",
        "shape=0&name=x&format=npy",
        "shape=4500&name=x&format=json&dtype=int8",
    };
    for (size_t k = 0; k < COUNT_OF(queries); k++) {
        struct request request = {0};
        struct plan plan;
        assert_true(decode_form(&request, text_of(queries[k]), &error));
        assert_true(request_plan(&request, &plan, &error));
        assert_int_equal(check_file(tensor_file(&request, &plan, *state, &error), *state),
                         request.format == FORMAT_JSON ? 0 : plan.bytes);
    }
}

static void a_checkpoint(void **state)
{
    static const char *const texts[] = {"{" FIELDS("9,") "}",
                                        "{\"shard_size\": 200000, " FIELDS("9,") "}"};
    for (size_t k = 0; k < COUNT_OF(texts); k++)
        assert_int_equal(check_folder(manifest_folder(text_of(texts[k]), NULL, &error), *state),
                         9 * SAMPLE_BYTES);
}

static void a_dataset(void **state)
{
    static const char *const names[] = {"tar", "parquet", "safetensors", "npy", "raw"};
    for (size_t k = 0; k < COUNT_OF(names); k++) {
        char text[1024];
        snprintf(text, sizeof text,
                 "{\"dataset\": {\"samples\": 37, \"per_file\": 20, \"format\": \"%s\"}, %s}",
                 names[k], FIELDS(""));
        const uint64_t bytes = check_folder(manifest_folder(text_of(text), NULL, &error), *state);
        if (strcmp(names[k], "parquet") != 0)
            assert_int_equal(bytes, 37 * SAMPLE_BYTES);
    }
}

static void a_ragged_dataset(void **state)
{
    static const char *const names[] = {"tar", "parquet"};
    for (size_t k = 0; k < COUNT_OF(names); k++) {
        char text[1024];
        snprintf(text, sizeof text,
                 "{\"dataset\": {\"samples\": 1100, \"per_file\": 1090, \"format\": \"%s\"},"
                 "\"tensors\": {"
                 "\"big\": {\"shape\": [9001], \"dtype\": \"uint8\", \"min_length\": 0},"
                 "\"even\": {\"shape\": [3], \"dtype\": \"float64\"},"
                 "\"short\": {\"shape\": [9, 7], \"dtype\": \"int16\", \"min_length\": 0},"
                 "\"t1\": {\"shape\": [5], \"generator\": \"torch-cpu\", \"seed\": 1,"
                 "\"min_length\": 1}}}",
                 names[k]);
        assert_true(check_folder(manifest_folder(text_of(text), NULL, &error), *state) >
                    (uint64_t)1100 * 4500);
    }
}

static void zarr_chunks(void **state)
{
    static const struct {
        const char *spec;
        uint64_t bytes;
    } cases[] = {
        {"name=tensor,shape=", 4},
        {"name=tensor,shape=5x7x11,chunks=3x4x6,dtype=int16", 770},
        {"name=tensor,shape=9x4x5,chunks=5x4x5", 720},
        {"name=tensor,shape=3x30000,chunks=4x20000", 360000},
    };
    for (size_t k = 0; k < COUNT_OF(cases); k++) {
        struct folder *folder = zarr_folder(text_of(cases[k].spec), *state, UINT64_MAX, &error);
        assert_int_equal(check_folder(folder, *state), cases[k].bytes);
    }
}

static void put(const char *folder, const char *name, const void *bytes, size_t length)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "we");
    assert_true(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

static void static_files(void **state)
{
    static const char manifest[] = "{\"tensors\": {\"w\": {\"shape\": [2]}}}";
    static const char *const names[] = {RECIPE_MANIFEST, "kept", "large"};
    static uint8_t bytes[(3 << 20) + 5];
    char folder[] = "scratch-XXXXXX", path[PATH_MAX];
    for (size_t k = 0; k < sizeof bytes; k++)
        bytes[k] = (uint8_t)random_below(256);
    assert_non_null(mkdtemp(folder));
    put(folder, names[0], manifest, strlen(manifest));
    put(folder, names[1], bytes, 1000);
    put(folder, names[2], bytes, sizeof bytes);
    assert_int_equal(check_folder(folder_load(folder, NULL, &error), *state), 8);
    for (size_t k = 0; k < COUNT_OF(names); k++) {
        snprintf(path, sizeof path, "%s/%s", folder, names[k]);
        assert_int_equal(unlink(path), 0);
    }
    assert_int_equal(rmdir(folder), 0);
}

static uint64_t generated_bytes(const struct engine *engine)
{
    return engine->devices[0]->generated_bytes;
}

static void a_lone_read_computes_only_its_bytes(void **state)
{
    struct plan plan;
    uint8_t bytes[4096];
    plan_query(&plan, "shape=1e9&device=cpu");
    struct file *file = tensor_file(&(struct request){0}, &plan, *state, &error);
    const uint64_t before = generated_bytes(*state);
    for (uint64_t offset = 0; offset < 3000000; offset += 1000000)
        assert_true(file_read_at(file, offset, sizeof bytes, bytes, &error));
    assert_int_equal(generated_bytes(*state) - before, 3 * sizeof bytes);
    file_close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_tensor),
        cmocka_unit_test(a_checkpoint),
        cmocka_unit_test(a_dataset),
        cmocka_unit_test(a_ragged_dataset),
        cmocka_unit_test(zarr_chunks),
        cmocka_unit_test(static_files),
        cmocka_unit_test(a_lone_read_computes_only_its_bytes),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
