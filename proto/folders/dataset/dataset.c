/* The samples are cut into *runs* of per_file. A run is one file, or one for each field. */
#include "proto/folders/dataset/dataset.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/dataset/fields.h"
#include "proto/folders/dataset/output.h"
#include "proto/manifest/sections.h"
#include "proto/spec/values.h"

#define EXAMPLE "{\"samples\": 1e6, \"per_file\": 1000, \"format\": \"tar\"}"

const struct dataset_format *const dataset_formats[DATASET_FORMAT_COUNT] = {
    &dataset_tar, &dataset_parquet, &dataset_safetensors, &dataset_npy, &dataset_raw,
};

/* The folder */

static uint64_t count_runs(const struct dataset *dataset)
{
    return (dataset->samples - 1) / dataset->per_file + 1;
}

static uint64_t files_per_run(const struct dataset *dataset)
{
    return dataset->format->has_file_per_field ? dataset->field_count : 1;
}

static struct dataset_file file_of(const struct dataset *dataset, uint64_t run, size_t field)
{
    const uint64_t first = run * dataset->per_file;
    const uint64_t samples = min_u64(dataset->per_file, dataset->samples - first);
    return (struct dataset_file){
        .dataset = dataset,
        .layout = samples == dataset->per_file ? dataset->full_layout : dataset->last_layout,
        .first_sample = first,
        .samples = samples,
        .field = field,
    };
}

/* The '.' after a field's name sorts before all that a name can hold, so the order of the names is
 * that of the paths. */
static struct dataset_file numbered_file(const struct dataset *dataset, uint64_t number)
{
    return file_of(dataset, number / files_per_run(dataset), number % files_per_run(dataset));
}

/* As "012/345", with as many groups as the last run needs. Returns its end. */
static char *write_run(const struct dataset *dataset, uint64_t run, char *text)
{
    size_t length = 3;
    for (uint64_t last = count_runs(dataset) - 1; last >= 1000; last /= 1000)
        length += 4;
    for (size_t k = length; k-- > 0;) {
        if (k % 4 == 3) {
            text[k] = '/';
        } else {
            text[k] = (char)('0' + run % 10);
            run /= 10;
        }
    }
    return text + length;
}

static struct file_path dataset_path(const struct folder *folder, uint64_t number)
{
    const struct dataset *dataset = (const struct dataset *)folder;
    struct file_path path;
    char *end = write_run(dataset, number / files_per_run(dataset), path.text);
    *end++ = '.';
    if (dataset->format->has_file_per_field) {
        end = stpcpy(end, dataset->fields[number % dataset->field_count]->name);
        *end++ = '.';
    }
    stpcpy(end, dataset->format->extension);
    return path;
}

static bool dataset_file_size(const struct folder *folder, uint64_t number, uint64_t *size,
                              struct error *error)
{
    (void)error;
    const struct dataset *dataset = (const struct dataset *)folder;
    const struct dataset_file file = numbered_file(dataset, number);
    *size = dataset->format->size(&file);
    return true;
}

static struct file *dataset_open(const struct folder *folder, uint64_t number,
                                 struct engine *engine, struct error *error)
{
    const struct dataset_file file = numbered_file((const struct dataset *)folder, number);
    return dataset_output(&file, engine, error);
}

static void dataset_destroy(struct folder *folder)
{
    struct dataset *dataset = (struct dataset *)folder;
    while (dataset->last_block) {
        struct dataset_block *block = dataset->last_block;
        dataset->last_block = block->previous;
        free(block);
    }
    free(dataset);
}

static const struct folder_kind dataset_kind = {
    .path = dataset_path,
    .size = dataset_file_size,
    .open = dataset_open,
    .destroy = dataset_destroy,
};

/* The manifest's "dataset" */

/* One with few digits, such as 1e18, is what was typed. */
static bool may_have_lost_digits(double real)
{
    return fabs(real) >= 0x1p53 && strcspn(real_digits(real).text, "e") > DBL_DIG;
}

static bool read_count(const json_t *value, const char *key, uint64_t *count, struct error *error)
{
    struct digits digits = {""};
    int128 whole = 0;
    if (!value)
        return fail_key(error, key, "is required, as in " EXAMPLE);
    if (json_is_real(value) && may_have_lost_digits(json_real_value(value))) {
        const struct number rounded = {.form = NUMBER_ROUNDED, .real = json_real_value(value)};
        return require_integer(&rounded, key, 1, INT64_MAX, &whole, error); /* which says why not */
    }
    if (json_is_integer(value))
        digits = integer_digits(json_integer_value(value));
    else if (json_is_real(value))
        digits = real_digits(json_real_value(value));
    else if (!json_is_string(value))
        return fail_key(error, key, "must be a whole number");
    const char *text = json_is_string(value) ? json_string_value(value) : digits.text;
    if (!parse_integer(text_of(text), key, 1, INT64_MAX, &whole, error))
        return false;
    *count = (uint64_t)whole;
    return true;
}

static const struct dataset_format *read_format(const json_t *value, struct error *error)
{
    const struct text name =
        text_trim(text_of(json_is_string(value) ? json_string_value(value) : ""));
    for (size_t k = 0; name.length > 0 && k < COUNT_OF(dataset_formats); k++)
        if (text_names(name, dataset_formats[k]->name, dataset_formats[k]->aliases))
            return dataset_formats[k];
    if (name.length > 0)
        fail_key(error, "format", QUOTED " is not one of ", QUOTE(name));
    else
        fail_key(error, "format", "must be given, as one of ");
    for (size_t k = 0; k < COUNT_OF(dataset_formats); k++)
        error_list(error, dataset_formats[k]->name);
    return NULL;
}

static bool read_settings(struct dataset *dataset, json_t *object, struct error *error)
{
    enum {
        SAMPLES,
        PER_FILE,
        FORMAT,
        SETTING_COUNT
    };
    static const char *const names[] = {
        [SAMPLES] = "samples", [PER_FILE] = "per_file", [FORMAT] = "format"};
    json_t *values[SETTING_COUNT];
    if (!json_is_object(object)) {
        fail_key(error, "dataset", "must be an object, as in " EXAMPLE);
        return false;
    }
    if (find_parts(object, "\"dataset\"", names, SETTING_COUNT, values, error) &&
        read_count(values[SAMPLES], names[SAMPLES], &dataset->samples, error) &&
        read_count(values[PER_FILE], names[PER_FILE], &dataset->per_file, error))
        dataset->format = read_format(values[FORMAT], error);
    dataset->per_file = min_u64(dataset->per_file, dataset->samples);
    if (dataset->format)
        return true;
    error_add_context(error, "dataset");
    return false;
}

static bool check_other_parts(const struct dataset *dataset, const struct levels *levels,
                              struct error *error)
{
    if (levels->shard_bytes > 0)
        return fail_key(error, "shard_size",
                        "is for checkpoints; the size of a dataset's files follows from per_file");
    if (levels->metadata && !dataset->format->takes_metadata)
        return fail_key(error, "metadata", "is for safetensors headers, and the format here is %s",
                        dataset->format->name);
    return true;
}

/* Putting it together */

static bool lay_out(struct dataset *dataset, const char *metadata, struct error *error)
{
    const struct dataset_format *format = dataset->format;
    const uint64_t rest = dataset->samples % dataset->per_file;
    dataset->full_layout = format->lay_out(dataset, dataset->per_file, metadata, error);
    dataset->last_layout = dataset->full_layout;
    if (dataset->full_layout && rest > 0)
        dataset->last_layout = format->lay_out(dataset, rest, metadata, error);
    return dataset->last_layout != NULL;
}

static bool count_files(struct dataset *dataset, struct error *error)
{
    const uint64_t runs = count_runs(dataset);
    if ((uint128)runs * files_per_run(dataset) > INT64_MAX)
        return fail_key(error, "per_file", "a dataset must have under 2^63 files");
    dataset->folder.file_count = runs * files_per_run(dataset);
    uint128 bytes = 0;
    for (size_t k = 0; k < files_per_run(dataset); k++) {
        const struct dataset_file full = file_of(dataset, 0, k),
                                  last = file_of(dataset, runs - 1, k);
        bytes += (uint128)(runs - 1) * dataset->format->size(&full) + dataset->format->size(&last);
    }
    return dataset_check_size(bytes, error);
}

static struct hash128 hash_string(const char *string)
{
    return xxh3_128(string, strlen(string));
}

static struct hash128 identify(const struct dataset *dataset, const char *metadata)
{
    const uint64_t counts[] = {dataset->samples, dataset->per_file};
    struct hash128 identity = xxh3_128(counts, sizeof counts);
    identity_mix(&identity, hash_string(dataset->format->name));
    identity_mix(&identity, hash_string(metadata ? metadata : ""));
    for (size_t k = 0; k < dataset->field_count; k++) {
        identity_mix(&identity, hash_string(dataset->fields[k]->name));
        identity_mix(&identity, dataset->fields[k]->identity);
    }
    return identity;
}

struct folder *dataset_folder(struct resolver *resolver, struct error *error)
{
    const struct levels *levels = &resolver->levels;
    struct dataset *dataset = calloc(1, sizeof *dataset);
    if (!dataset) {
        fail_memory(error);
        return NULL;
    }
    dataset->folder.kind = &dataset_kind;
    if (!read_settings(dataset, levels->dataset, error) ||
        !check_other_parts(dataset, levels, error) ||
        !dataset_read_fields(dataset, resolver, error) ||
        !lay_out(dataset, levels->metadata, error) || !count_files(dataset, error)) {
        job_refund(dataset->folder.held_bytes);
        dataset_destroy(&dataset->folder);
        return NULL;
    }
    dataset->folder.identity = identify(dataset, levels->metadata);
    resolver_warn(resolver, true);
    return &dataset->folder;
}
