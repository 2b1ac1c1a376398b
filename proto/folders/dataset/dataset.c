/* The samples are cut into *runs* of per_file. A run is one file, or one for each field. */
#include "proto/folders/dataset/dataset.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/folders/dataset/fields.h"
#include "proto/formats/tensor_file.h"
#include "proto/manifest/sections.h"
#include "proto/spec/values.h"

#define EXAMPLE "{\"samples\": 1e6, \"per_file\": 1000, \"format\": \"tar\"}"

static uint64_t count_runs(const struct dataset *dataset)
{
    return (dataset->samples - 1) / dataset->per_file + 1;
}

static size_t files_per_run(const struct dataset *dataset)
{
    return dataset->format->holds_one_tensor ? dataset->field_count : 1;
}

/* Files */

/* What one file holds. */
struct file_samples {
    const struct file_layout *layout;
    struct field *const *fields;
    size_t field_count;
    uint64_t first, count;
};

/* The '.' after a field's name sorts before all that a name can hold, so the order of the names is
 * that of the paths. */
static struct file_samples samples_in(const struct dataset *dataset, uint64_t number)
{
    const size_t in_run = number % files_per_run(dataset);
    const uint64_t first = number / files_per_run(dataset) * dataset->per_file;
    const uint64_t count = min_u64(dataset->per_file, dataset->samples - first);
    return (struct file_samples){
        .layout =
            (count == dataset->per_file ? dataset->full_layouts : dataset->last_layouts)[in_run],
        .fields = dataset->file_order + in_run,
        .field_count = dataset->format->holds_one_tensor ? 1 : dataset->field_count,
        .first = first,
        .count = count,
    };
}

struct dataset_file {
    struct file file;
    struct file_samples samples;
    struct engine *engine;
};

static struct segment dataset_segment_at(const struct file *file, const struct segment_query *query)
{
    const struct file_samples *samples = &((const struct dataset_file *)file)->samples;
    return samples->layout->segment_at(samples->layout, query);
}

static void dataset_rebase(const struct file *file, struct segment *segment)
{
    const struct file_samples *samples = &((const struct dataset_file *)file)->samples;
    const uint64_t sample_bytes = samples->fields[segment->tensor]->form.pitch;
    segment->offset += samples->first * sample_bytes;
    segment->stop += samples->first * sample_bytes;
    segment->limit = (samples->first + samples->count) * sample_bytes;
}

static struct tensor *open_field(const struct field *field, struct engine *engine,
                                 struct error *error)
{
    struct tensor *tensor = tensor_open(engine, &field->plan, FOR_STREAMING, error);
    if (!tensor)
        error_add_field(error, field);
    return tensor;
}

static struct tensor *dataset_open_tensor(const struct file *file, size_t number,
                                          struct error *error)
{
    const struct dataset_file *own = (const struct dataset_file *)file;
    return open_field(own->samples.fields[number], own->engine, error);
}

static struct stored_tensor dataset_describe(const struct file *file, size_t number)
{
    const struct field *field = ((const struct dataset_file *)file)->samples.fields[number];
    return describe_plan(&field->plan, field->name);
}

static size_t open_samples_bytes(const struct file_layout *layout)
{
    return sizeof(struct open_samples) + layout->window_count * sizeof(struct window[2]);
}

static bool open_samples(struct dataset_file *own, struct error *error)
{
    const struct file_layout *layout = own->samples.layout;
    const size_t bytes = open_samples_bytes(layout);
    if (!job_charge(bytes, error))
        return false;
    struct open_samples *open = calloc(1, bytes + layout->place_bytes);
    if (!open) {
        job_refund(bytes);
        return fail_memory(error);
    }
    open->first = own->samples.first;
    open->place = (uint8_t *)open + bytes;
    own->file.samples = open;
    return true;
}

static void dataset_close(struct file *file)
{
    if (file->samples)
        job_refund(open_samples_bytes(((struct dataset_file *)file)->samples.layout));
    free(file->samples);
}

static bool add_device(const struct field *field, struct engine *engine, struct hash128 *identity,
                       struct error *error)
{
    if (!field->needs_device)
        return true;
    struct tensor *tensor = job_poll(error) ? open_field(field, engine, error) : NULL;
    if (!tensor)
        return false;
    if (field->plan.spec.generator->depends_on_device)
        identity_mix(identity, tensor_identity("", tensor));
    tensor_close(tensor);
    return true;
}

/* A file with one field keeps its identity when another field is edited. This fails if the device
 * of one of the file's fields is absent. */
static bool identify_file(const struct dataset *dataset, const struct file_samples *samples,
                          struct engine *engine, struct hash128 *identity, struct error *error)
{
    const bool is_of_one = dataset->format->holds_one_tensor;
    const uint64_t range[] = {samples->first, samples->count};
    *identity = is_of_one ? samples->fields[0]->identity : dataset->folder.identity;
    identity_mix_string(identity, dataset->format->info->name);
    identity_mix(identity, xxh3_128(range, sizeof range));
    if (is_of_one)
        return add_device(samples->fields[0], engine, identity, error);
    for (size_t k = 0; dataset->needs_device && k < dataset->field_count; k++)
        if (!add_device(dataset->fields[k], engine, identity, error))
            return false;
    return true;
}

static struct file *dataset_open(const struct folder *folder, uint64_t number,
                                 struct engine *engine, struct error *error)
{
    static const struct file_kind kind = {
        .segment_at = dataset_segment_at,
        .rebase = dataset_rebase,
        .open_tensor = dataset_open_tensor,
        .describe = dataset_describe,
        .close = dataset_close,
    };
    const struct dataset *dataset = (const struct dataset *)folder;
    struct dataset_file *own = file_create(&kind, sizeof *own, error);
    if (!own)
        return NULL;
    own->samples = samples_in(dataset, number);
    own->engine = engine;
    own->file.size = own->samples.layout->size;
    own->file.media_type = dataset->format->info->media_type;
    own->file.interleaved = dataset->format->lay_out ? own->samples.field_count : 0;
    if ((!own->file.interleaved || open_samples(own, error)) &&
        identify_file(dataset, &own->samples, engine, &own->file.identity, error))
        return &own->file;
    file_close(&own->file);
    return NULL;
}

/* The folder */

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
    if (dataset->format->holds_one_tensor) {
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
    *size = samples_in((const struct dataset *)folder, number).layout->size;
    return true;
}

static const struct folder_kind dataset_kind = {
    .path = dataset_path,
    .size = dataset_file_size,
    .open = dataset_open,
};

/* The manifest's "dataset" */

static bool read_setting(const json_t *value, const char *key, uint64_t *count, struct error *error)
{
    if (!value)
        return fail_key(error, key, "is required, as in " EXAMPLE);
    return read_count(value, key, 1, INT64_MAX, count, error);
}

static const struct file_format *read_format(const json_t *value, struct error *error)
{
    const struct text name =
        text_trim(text_of(json_is_string(value) ? json_string_value(value) : ""));
    struct nearest nearest = {.word = name};
    for (const struct file_format *const *row = file_formats; *row; row++) {
        if (!(*row)->extension)
            continue;
        if (name.length > 0 && text_names(name, (*row)->info->name, (*row)->aliases))
            return *row;
        nearest_add(&nearest, (*row)->info->name, (*row)->aliases);
    }
    if (name.length > 0)
        fail_word(error, "format", &nearest);
    else
        fail_key(error, "format", "must be given, as one of %s", nearest.names);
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
    if (find_members(object, "\"dataset\"", names, SETTING_COUNT, values, error) &&
        read_setting(values[SAMPLES], names[SAMPLES], &dataset->samples, error) &&
        read_setting(values[PER_FILE], names[PER_FILE], &dataset->per_file, error))
        dataset->format = read_format(values[FORMAT], error);
    dataset->per_file = min_u64(dataset->per_file, dataset->samples);
    if (dataset->format)
        return true;
    error_add_context(error, "dataset");
    return false;
}

static bool check_other_sections(const struct dataset *dataset, const struct rules *rules,
                                 struct error *error)
{
    if (rules->shard_bytes > 0)
        return fail_key(error, "shard_size",
                        "is for checkpoints; the size of a dataset's files follows from per_file");
    if (rules->metadata && !dataset->format->takes_metadata)
        return fail_key(error, "metadata", "is for safetensors headers, and the format here is %s",
                        dataset->format->info->name);
    return true;
}

/* Putting it together */

static int compare_widths(const void *left, const void *right)
{
    const struct field *a = *(struct field *const *)left, *b = *(struct field *const *)right;
    const int order = (int)b->plan.dtype->size - (int)a->plan.dtype->size;
    return order != 0 ? order : strcmp(a->name, b->name);
}

static bool order_fields(struct dataset *dataset, struct error *error)
{
    const size_t bytes = dataset->field_count * sizeof(void *);
    dataset->file_order = (struct field **)arena_alloc(&dataset->folder.arena, bytes, error);
    if (!dataset->file_order)
        return false;
    memcpy((void *)dataset->file_order, (void *)dataset->fields, bytes);
    if (dataset->format->sorts_by_width)
        qsort((void *)dataset->file_order, dataset->field_count, sizeof(void *), compare_widths);
    return true;
}

/* A field as a file holds it. */
static struct stored_tensor describe_samples(const void *context, size_t number)
{
    const struct file_samples *samples = context;
    const struct field *field = samples->fields[number];
    struct stored_tensor tensor = describe_plan(&field->plan, field->name);
    tensor.shape[0] = samples->count;
    return tensor;
}

static const struct sample_form *form_of(const void *context, size_t number)
{
    return &((const struct file_samples *)context)->fields[number]->form;
}

/* The layout of each file of a run with so many samples, or NULL. */
static const struct file_layout **lay_out_run(struct dataset *dataset, uint64_t count,
                                              const char *metadata, struct error *error)
{
    const struct file_format *format = dataset->format;
    struct arena *arena = &dataset->folder.arena;
    const struct file_layout **layouts = (const struct file_layout **)arena_alloc(
        arena, files_per_run(dataset) * sizeof(void *), error);
    for (size_t k = 0; layouts && k < files_per_run(dataset); k++) {
        const struct file_samples samples = {.fields = dataset->file_order + k, .count = count};
        const struct file_contents contents = {
            .count = format->holds_one_tensor ? 1 : dataset->field_count,
            .describe = describe_samples,
            .form_of = form_of,
            .context = &samples,
            .metadata = metadata,
            .dataset_samples = dataset->samples,
        };
        if (format->lay_out)
            layouts[k] = format->lay_out(&contents, arena, error);
        else
            layouts[k] = (const struct file_layout *)array_lay_out(format, &contents, arena, error);
        if (!layouts[k] || !check_dataset_file_size(layouts[k]->size, error) || !job_poll(error))
            return NULL;
    }
    return layouts;
}

static bool lay_out(struct dataset *dataset, const char *metadata, struct error *error)
{
    const uint64_t rest = dataset->samples % dataset->per_file;
    dataset->full_layouts = lay_out_run(dataset, dataset->per_file, metadata, error);
    dataset->last_layouts = dataset->full_layouts;
    if (dataset->full_layouts && rest > 0)
        dataset->last_layouts = lay_out_run(dataset, rest, metadata, error);
    return dataset->last_layouts != NULL;
}

static bool count_files(struct dataset *dataset, struct error *error)
{
    const uint64_t runs = count_runs(dataset);
    if ((uint128)runs * files_per_run(dataset) > INT64_MAX)
        return fail_key(error, "per_file", "a dataset must have under 2^63 files");
    dataset->folder.file_count = runs * files_per_run(dataset);
    uint128 bytes = 0;
    for (size_t k = 0; k < files_per_run(dataset); k++)
        bytes +=
            (uint128)(runs - 1) * dataset->full_layouts[k]->size + dataset->last_layouts[k]->size;
    return dataset_check_size(bytes, error);
}

static struct hash128 identify(const struct dataset *dataset, const char *metadata)
{
    const uint64_t counts[] = {dataset->samples, dataset->per_file};
    struct hash128 identity = xxh3_128(counts, sizeof counts);
    identity_mix_string(&identity, dataset->format->info->name);
    identity_mix_string(&identity, metadata ? metadata : "");
    for (size_t k = 0; k < dataset->field_count; k++) {
        identity_mix_string(&identity, dataset->fields[k]->name);
        identity_mix(&identity, dataset->fields[k]->identity);
    }
    return identity;
}

struct folder *dataset_folder(struct resolver *resolver, struct error *error)
{
    const struct rules *rules = &resolver->rules;
    struct dataset *dataset = folder_create(&dataset_kind, sizeof *dataset, error);
    if (!dataset)
        return NULL;
    if (!read_settings(dataset, rules->dataset, error) ||
        !check_other_sections(dataset, rules, error) ||
        !dataset_read_fields(dataset, resolver, error) || !order_fields(dataset, error) ||
        !lay_out(dataset, rules->metadata, error) || !count_files(dataset, error)) {
        job_refund(dataset->folder.arena.held_bytes);
        folder_destroy(&dataset->folder);
        return NULL;
    }
    dataset->folder.held_bytes = dataset->folder.arena.held_bytes;
    dataset->folder.identity = identify(dataset, rules->metadata);
    resolver_warn(resolver, true);
    return &dataset->folder;
}
