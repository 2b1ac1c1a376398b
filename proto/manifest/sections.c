#include "proto/manifest/sections.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/formats/safetensors.h"
#include "proto/program/flags.h"
#include "proto/spec/nearest.h"
#include "proto/spec/values.h"
#include "proto/wire/json.h"
#include "proto/wire/json_build.h"

bool find_members(json_t *object, const char *what, const char *const *names, size_t count,
                  json_t **found, struct error *error)
{
    uint64_t given = 0;
    const char *name = NULL;
    json_t *value = NULL;
    for (size_t k = 0; k < count; k++)
        found[k] = NULL;
    json_object_foreach (object, name, value) {
        size_t at = 0;
        while (at < count && !text_is(text_trim(text_of(name)), names[at]))
            at++;
        if (at == count) {
            struct nearest nearest = {.word = text_of(name)};
            for (size_t k = 0; k < count; k++)
                nearest_add(&nearest, names[k], NULL);
            fail_key(error, name, "is not a part of %s", what);
            return error_suggest(error, &nearest, "its parts are");
        }
        if (given >> at & 1)
            return fail_key(error, names[at], "is given twice");
        given |= (uint64_t)1 << at;
        found[at] = json_is_null(value) ? NULL : value;
    }
    return true;
}

/* A real with few digits, such as 1e18, is exactly what was typed. */
static bool may_have_lost_digits(double real)
{
    return fabs(real) >= 0x1p53 && strcspn(real_digits(real).text, "e") > DBL_DIG;
}

/* A string itself, or a number written in `digits`; otherwise NULL. */
static const char *scalar_text(const json_t *value, struct digits *digits)
{
    if (json_is_integer(value))
        *digits = integer_digits(json_integer_value(value));
    else if (json_is_real(value))
        *digits = real_digits(json_real_value(value));
    else
        return json_string_value(value);
    return digits->text;
}

bool read_count(const json_t *value, const char *key, uint64_t least, uint64_t most,
                uint64_t *count, struct error *error)
{
    int128 integer = 0;
    if (json_is_real(value) && may_have_lost_digits(json_real_value(value))) {
        const struct number rounded = {.form = NUMBER_ROUNDED, .real = json_real_value(value)};
        /* This says why it is no integer. */
        return require_integer(&rounded, key, least, most, &integer, error);
    }
    struct digits digits;
    const char *text = scalar_text(value, &digits);
    if (!text)
        return fail_key(error, key, "must be a whole number");
    if (!parse_integer(text_of(text), key, least, most, &integer, error))
        return false;
    *count = (uint64_t)integer;
    return true;
}

bool read_size(const json_t *size, const char *key, uint64_t *bytes, struct error *error)
{
    struct digits digits;
    const char *text = scalar_text(size, &digits);
    if (!text)
        return fail_key(error, key, "must be a number of bytes, or a size such as \"5GB\"");
    struct error cause;
    if (!flag_bytes(bytes, text, &cause))
        return fail_key(error, key, "%s", cause.detail);
    return true;
}

static int compare_strings(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The names that have a string, but for "format", in strcmp's order. */
static bool list_metadata(json_t *metadata, const char **names, size_t *count, struct error *error)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, name, value) {
        if (!json_is_string(value) && !json_is_null(value))
            return fail_key(error, "metadata",
                            QUOTED " must be a string, since safetensors holds nothing else; put "
                                   "its value in quotes",
                            QUOTE(text_of(name)));
        if (json_is_string(value) && strcmp(name, "format") != 0)
            names[(*count)++] = name;
    }
    qsort((void *)names, *count, sizeof *names, compare_strings);
    return true;
}

static bool write_pair(FILE *out, const char *before, const char *name, const char *value)
{
    return write_json_string(out, before, name) && write_json_string(out, ":", value);
}

static bool write_metadata(FILE *out, json_t *metadata, const char **names, struct error *error)
{
    size_t count = 0;
    if (!list_metadata(metadata, names, &count, error))
        return false;
    const char *format = json_string_value(json_object_get(metadata, "format"));
    bool ok = write_pair(out, "{", "format", format ? format : "pt");
    for (size_t k = 0; ok && k < count; k++)
        ok = write_pair(out, ",", names[k], json_string_value(json_object_get(metadata, names[k])));
    return (ok && fputc('}', out) != EOF) || fail_memory(error);
}

static bool check_metadata_size(json_t *metadata, struct error *error)
{
    size_t bytes = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, name, value)
        bytes += strlen(name) + json_string_length(value);
    if (bytes > MAX_METADATA_BYTES)
        return fail_key(error, "metadata", "its names and strings may have at most %zu MiB",
                        MAX_METADATA_BYTES >> 20);
    return true;
}

char *read_metadata(json_t *metadata, struct error *error)
{
    struct buffer text;
    if (!json_is_object(metadata)) {
        fail_key(error, "metadata", "must be an object of strings, as in {\"step\": \"7\"}");
        return NULL;
    }
    if (!check_metadata_size(metadata, error) || !buffer_open(&text, error))
        return NULL;
    const char **names = (const char **)calloc(json_object_size(metadata) + 1, sizeof *names);
    const bool ok = names ? write_metadata(text.file, metadata, names, error) : fail_memory(error);
    free((void *)names);
    return buffer_finish_if(&text, ok, error) ? text.data : NULL;
}

/* Writes the path without its empty parts and its "." parts. */
static bool normalise_include(struct text given, char path[MAX_INCLUDE_BYTES + 1],
                              struct error *error)
{
    if (given.length > MAX_INCLUDE_BYTES)
        return fail_key(error, "include", "a path may have at most %d bytes", MAX_INCLUDE_BYTES);
    if (given.data[0] == '/')
        return fail_key(error, "include", QUOTED " is absolute; give a path within the recipe",
                        QUOTE(given));
    char *end = path;
    struct text part;
    for (struct text rest = given; text_split(&rest, "/", &part);) {
        if (part.length == 0 || text_equals(part, "."))
            continue;
        if (text_equals(part, ".."))
            return fail_key(error, "include", QUOTED " has '..'; give a path within the recipe",
                            QUOTE(given));
        if (part.data[0] == '.')
            return fail_key(error, "include",
                            QUOTED " is hidden, and a recipe has no hidden files; rename it",
                            QUOTE(given));
        if (end > path)
            *end++ = '/';
        end = mempcpy(end, part.data, part.length);
    }
    *end = '\0';
    if (strspn(path, "0123456789") == 3 && strcspn(path, "/") == 3)
        return fail_key(error, "include",
                        QUOTED " is named like a dataset's numbered folder; rename it",
                        QUOTE(given));
    return end > path || fail_key(error, "include", QUOTED " names no subfolder", QUOTE(given));
}

static bool fail_include_form(struct error *error)
{
    return fail_key(error, "include", "must be a list of subfolders, as in [\"1_Pooling\"]");
}

/* Appends the entry's path, unless `paths` has it. */
static bool add_include(const char **paths, const json_t *entry, struct arena *arena,
                        struct error *error)
{
    char path[MAX_INCLUDE_BYTES + 1] = "";
    if (!json_is_string(entry))
        return fail_include_form(error);
    if (!normalise_include(text_of(json_string_value(entry)), path, error))
        return false;
    for (; *paths; paths++)
        if (strcmp(*paths, path) == 0)
            return true;
    *paths = arena_copy(arena, path, strlen(path), error);
    return *paths != NULL;
}

const char **read_include(const json_t *list, struct arena *arena, struct error *error)
{
    const size_t count = json_array_size(list);
    const char **paths = NULL;
    if (!json_is_array(list))
        fail_include_form(error);
    else if (count > MAX_INCLUDES)
        fail_key(error, "include", "may list at most %d subfolders", MAX_INCLUDES);
    else
        paths = (const char **)arena_alloc(arena, (count + 1) * sizeof *paths, error);
    for (size_t k = 0; paths && k < count; k++)
        if (!add_include(paths, json_array_get(list, k), arena, error))
            return NULL;
    return paths;
}

/* UINT64_MAX if that overflows. */
static uint64_t stored_bytes(const struct stored_tensor *stored)
{
    uint64_t bytes = stored->dtype->size;
    for (int axis = 0; axis < stored->rank; axis++)
        if (__builtin_mul_overflow(bytes, stored->shape[axis], &bytes))
            return UINT64_MAX;
    return bytes;
}

static bool check_stored(const struct stored_tensor *stored, const struct plan *plan,
                         struct error *error)
{
    const struct dtype *dtype = stored->dtype;
    if (!dtype->safetensors)
        return fail_key(error, "dtype", "safetensors has no %s", dtype->name);
    if (dtype->is_pair && stored->rank == 0)
        return fail_key(error, "shape", "safetensors has no scalar of %s", dtype->name);
    if (stored_bytes(stored) != plan->bytes)
        return fail_key(
            error, "shape",
            "%s [%s] does not have the %" PRIu64 " bytes of the tensor, which is %s [%s]",
            dtype->name, shape_text(stored->shape, stored->rank, ", ").text, plan->bytes,
            plan->dtype->name, shape_text(plan->shape, plan->rank, ", ").text);
    return true;
}

static bool decode_stored(json_t *keys, const struct plan *plan, struct stored_tensor *stored,
                          struct error *error)
{
    static const char *const names[] = {"dtype", "shape"};
    json_t *values[COUNT_OF(names)];
    struct request given = {0};
    if (!find_members(keys, "it", names, COUNT_OF(names), values, error) ||
        (values[0] && !decode_json_value(&given, KEY_DTYPE, values[0], error)) ||
        (values[1] && !decode_json_value(&given, KEY_SHAPE, values[1], error)))
        return false;
    *stored = safetensors_stored(plan);
    if (given.spec.dtype)
        stored->dtype = given.spec.dtype;
    if (given.spec.has_shape) {
        stored->rank = given.spec.rank;
        memcpy(stored->shape, given.spec.shape, sizeof stored->shape);
    }
    return check_stored(stored, plan, error);
}

bool read_stored(json_t *keys, const struct plan *plan, struct stored_tensor *stored,
                 struct error *error)
{
    if (!json_is_object(keys))
        return fail_key(error, "stored",
                        "must be an object, as in {\"dtype\": \"int32\", \"shape\": [4, 2]}");
    if (decode_stored(keys, plan, stored, error))
        return true;
    if (error->status != STATUS_INVALID)
        return false;
    const struct error cause = *error;
    return fail_key(error, "stored", "%s", cause.detail);
}
