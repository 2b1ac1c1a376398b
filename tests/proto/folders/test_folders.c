/* What every kind of folder promises: its files are in order, are found, and have their sizes. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/folders/checkpoint.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/folders/zarr/zarr.h"
#include "proto/manifest/resolver.h"
#include "tests/support/support.h"

static struct error error;

static struct folder_entry check_file(const struct folder *folder, uint64_t number,
                                      struct engine *engine)
{
    struct folder_entry file;
    uint64_t found = 0;
    assert_true(folder_stat(folder, number, &file, &error));
    assert_true(folder_find(folder, text_of(file.path.text), &found, &error));
    assert_int_equal(found, number);
    struct file *opened = folder_open(folder, number, engine, &error);
    assert_non_null(opened);
    assert_int_equal(opened->size, file.size);
    file_close(opened);
    return file;
}

static void check_all(const struct folder *folder, struct engine *engine)
{
    struct file_path before = {""};
    for (uint64_t number = 0; number < folder->file_count; number++) {
        const struct folder_entry file = check_file(folder, number, engine);
        assert_true(strcmp(before.text, file.path.text) < 0);
        before = file.path;
    }
}

static const char *path_from(const struct folder *folder, const char *start)
{
    static struct folder_entry file;
    const uint64_t number = folder_list_from(folder, text_of(start));
    if (number == folder->file_count)
        return "the end";
    assert_true(folder_stat(folder, number, &file, &error));
    return file.path.text;
}

static void zarr_has_each_chunk_once(void **state)
{
    static const struct {
        const char *spec;
        uint64_t chunks;
    } cases[] = {
        {"shape=", 1},
        {"shape=5x0", 0},
        {"shape=1234,chunks=1", 1234},
        {"shape=21x3x100,chunks=2x3x9", 132},
    };
    for (size_t k = 0; k < COUNT_OF(cases); k++) {
        struct folder *folder = zarr_folder(text_of(cases[k].spec), *state, UINT64_MAX, &error);
        assert_int_equal(folder->file_count, cases[k].chunks + 2);
        check_all(folder, *state);
        folder_destroy(folder);
    }
}

static void a_vast_zarr_is_listed_from_anywhere(void **state)
{
    struct folder *folder =
        zarr_folder(text_of("shape=9e18,chunks=1,dtype=uint8"), *state, UINT64_MAX, &error);
    uint64_t number = 0;
    for (int round = 0; round < 100; round++)
        check_file(folder, random_below(folder->file_count), *state);
    assert_string_equal(path_from(folder, ""), "tensor/c/0");
    assert_string_equal(path_from(folder, "tensor/c/8999999999999999999/"), "tensor/c/9");
    assert_string_equal(path_from(folder, "tensor/c0"), "tensor/zarr.json");
    assert_string_equal(path_from(folder, "zz"), "the end");
    assert_false(folder_find(folder, text_of("tensor/c/9000000000000000000"), &number, &error));
    assert_false(folder_find(folder, text_of("tensor/c/01"), &number, &error));
    assert_int_equal(error.status, STATUS_NOT_FOUND);
    folder_destroy(folder);
}

static void a_listing_steps_over_common_prefixes(void **state)
{
    struct folder *folder =
        zarr_folder(text_of("shape=3x20,chunks=1x1"), *state, UINT64_MAX, &error);
    struct listed_entry entry;
    struct folder_listing listing =
        folder_list(folder, text_of("tensor/c/"), text_of("/"), text_of("tensor/c/0/7"));
    for (uint64_t row = 1; row < 3; row++) {
        assert_true(folder_list_next(&listing, &entry) && entry.is_prefix);
        assert_true(entry.first == 20 * row && entry.end == entry.first + 20);
    }
    assert_string_equal(entry.path.text, "tensor/c/2/");
    assert_false(folder_list_next(&listing, &entry));
    folder_destroy(folder);
}

static struct folder *checkpoint_of(uint64_t shard_bytes)
{
    static const char text[] = "{\"defaults\": {\"shape\": [25]}, \"tensors\": "
                               "{\"a\": {}, \"b\": {}, \"c\": {\"shape\": [99]}, \"d\": {}}}";
    struct manifest manifest;
    assert_true(resolve_manifest(&manifest, text_of(text), &error));
    return checkpoint_folder(&manifest, text_of("model"), shard_bytes, &error);
}

static void a_checkpoint_is_one_file_or_shards_and_an_index(void **state)
{
    struct folder *whole = checkpoint_of(0), *shards = checkpoint_of(200);
    assert_int_equal(whole->file_count, 1);
    assert_string_equal(path_from(whole, ""), "model.safetensors");
    assert_int_equal(shards->file_count, 4);
    assert_string_equal(path_from(shards, "model-00002"), "model-00002-of-00003.safetensors");
    assert_string_equal(path_from(shards, "model."), "model.safetensors.index.json");
    check_all(whole, *state);
    check_all(shards, *state);
    folder_destroy(whole);
    folder_destroy(shards);
}

/* A folder on the disk, which is the working one until leave_scratch. */
struct scratch {
    char path[PATH_MAX];
    int before;
};

static struct scratch enter_scratch(void)
{
    struct scratch scratch = {.before = open(".", O_PATH | O_CLOEXEC)};
    char name[] = "scratch-XXXXXX";
    assert_true(mkdtemp(name) && realpath(name, scratch.path) && chdir(name) == 0);
    return scratch;
}

/* The names end with NULL. */
static void leave_scratch(const struct scratch *scratch, const char *const *names)
{
    for (; *names; names++)
        assert_int_equal(remove(*names), 0);
    assert_true(fchdir(scratch->before) == 0 && rmdir(scratch->path) == 0);
    close(scratch->before);
}

static void put(const char *name, const char *content)
{
    FILE *file = fopen(name, "we");
    assert_true(file && fputs(content, file) >= 0 && fclose(file) == 0);
}

static void static_files_take_their_places_among_generated_ones(void **state)
{
    static const char *const names[] = {"+",       "0", "000-",          "000.", "0000",
                                        "001.tar", "z", RECIPE_MANIFEST, NULL};
    const struct scratch scratch = enter_scratch();
    for (const char *const *name = names; *name; name++)
        put(*name, *name);
    put(RECIPE_MANIFEST, "{\"dataset\": {\"samples\": 1500, \"per_file\": 1, \"format\": \"tar\"},"
                         " \"tensors\": {\"x\": {\"shape\": []}}}");
    struct folder *folder = folder_load(".", NULL, &error);
    assert_int_equal(folder->file_count, 1500 + 7);
    assert_false(folder->is_checkpoint);
    check_all(folder, *state);
    assert_string_equal(path_from(folder, "000/999.tar."), "0000");
    folder_destroy(folder);
    leave_scratch(&scratch, names);
}

static bool is_same_as(struct hash128 *identity)
{
    struct folder *folder = folder_load(".", NULL, &error);
    assert_non_null(folder);
    const bool is_same = hash128_equal(*identity, folder->identity);
    *identity = folder->identity;
    folder_destroy(folder);
    return is_same;
}

static void an_identity_follows_paths_and_contents_alone(void **state)
{
    (void)state;
    static const char *const manifests[] = {
        "{\"tensors\": {\"w\": {\"shape\": 1}}}",
        "{\"tensors\": {\"w\": {\"shape\": 1, \"seed\": 1}}}",
        "{\"tensors\": {\"w\": {\"shape\": 1, \"source\": \"v\"}}}",
        "{\"tensors\": {\"w\": {\"shape\": 1, \"source\": \"v\"}}, \"shard_size\": 9}",
        "{\"tensors\": {\"w\": {\"shape\": 1}}, \"metadata\": {\"a\": \"\"}}",
        "{\"tensors\": {\"w\": {\"shape\": 1}}}",
    };
    const struct scratch scratch = enter_scratch();
    struct hash128 identity = {0};
    for (size_t k = 0; k < COUNT_OF(manifests); k++) {
        put(RECIPE_MANIFEST, manifests[k]);
        assert_false(is_same_as(&identity));
    }
    put(RECIPE_MANIFEST, "{\"Tensors\": {\"w\": {\"shape\": [1], \"source\": \"w\"}}}");
    put(".hidden", "");
    assert_true(is_same_as(&identity));
    put("a", "");
    assert_false(is_same_as(&identity));
    put("a", "1");
    assert_false(is_same_as(&identity));
    assert_int_equal(rename("a", "b"), 0);
    assert_false(is_same_as(&identity));
    put("b", "1");
    assert_true(is_same_as(&identity));
    leave_scratch(&scratch, (const char *const[]){RECIPE_MANIFEST, ".hidden", "b", NULL});
}

static void what_comes_in_the_way_of_a_resolved_path_is_not_opened(void **state)
{
    (void)state;
    const struct scratch scratch = enter_scratch();
    char resolved[PATH_MAX];
    assert_int_equal(mkdir("folder", 0700), 0);
    put("folder/file", "");
    assert_true(resolve_within(scratch.path, "folder/file", resolved));
    assert_int_equal(close(open_resolved(resolved)), 0);
    assert_true(rename("folder", "moved") == 0 && symlink("moved", "folder") == 0);
    assert_int_equal(open_resolved(resolved), -1);
    assert_true(resolve_within(scratch.path, "folder/file", resolved));
    assert_true(unlink(resolved) == 0 && mkfifo(resolved, 0600) == 0);
    assert_int_equal(open_resolved(resolved), -1);
    leave_scratch(&scratch, (const char *const[]){"moved/file", "moved", "folder", NULL});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zarr_has_each_chunk_once),
        cmocka_unit_test(a_vast_zarr_is_listed_from_anywhere),
        cmocka_unit_test(a_listing_steps_over_common_prefixes),
        cmocka_unit_test(a_checkpoint_is_one_file_or_shards_and_an_index),
        cmocka_unit_test(static_files_take_their_places_among_generated_ones),
        cmocka_unit_test(an_identity_follows_paths_and_contents_alone),
        cmocka_unit_test(what_comes_in_the_way_of_a_resolved_path_is_not_opened),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
