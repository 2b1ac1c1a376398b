#include "proto/folders/dataset/fields.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/spec/canonical.h"
#include "proto/spec/warnings.h"

struct loading {
    struct dataset *dataset;
    struct resolver *resolver;
    size_t capacity; /* of dataset->fields */
    uint64_t bytes;  /* of all fields so far */
    unsigned pooled; /* fields so far whose generator has only so many states */
};

bool dataset_check_size(uint128 bytes, struct error *error)
{
    return bytes <= INT64_MAX ||
           fail_key(error, "samples", "a dataset's files must be under 2^63 bytes together");
}

bool error_add_field(struct error *error, const struct field *field)
{
    return error_add_context(error, "field '%s'", field->name);
}

static bool check_name(const char *name, struct error *error)
{
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (length > 0 && length <= MAX_FIELD_NAME_BYTES && name[length] == '\0')
        return true;
    return fail_key(error, "tensors",
                    QUOTED " cannot name a field, which becomes part of file names and columns: "
                           "use 1 to %d of a-z, 0-9 and _",
                    QUOTE(text_of(name)), MAX_FIELD_NAME_BYTES);
}

static bool check_keys(const struct request *request, struct error *error)
{
    const struct spec *spec = &request->spec;
    if (!spec->has_shape)
        return fail_key(
            error, "shape",
            "is required, and is that of one sample: [224, 224, 3], or [] for a scalar");
    if (spec->rank == MAX_RANK)
        return fail_key(error, "shape", "a sample may have at most %d axes", MAX_RANK - 1);
    if (request_has(request, KEY_SLICE))
        return fail_key(error, "slice", "a field takes none; its shape is that of one sample");
    if (spec_is_quantised(spec))
        return fail_key(error, "quant",
                        "a field takes none, since blocks and scales may span several samples");
    if (spec_has(spec, PARAM_TRIANGLE) && spec->rank < 2)
        return fail_key(error, "triangle",
                        "needs at least 2 axes in each sample, and the field's shape has %d",
                        spec->rank);
    return true;
}

/* A reader may begin at any sample. */
static bool check_seeks(const struct plan *plan, struct error *error)
{
    const struct sequence *sequence = plan->spec.generator->sequence;
    return !sequence || !sequence->can_start || plan->count == 0 ||
           sequence->can_start(plan, plan->count - 1, "generator", error);
}

/* The request becomes that of the tensor of all samples. */
static bool plan_samples(struct request *request, uint64_t samples, struct plan *plan,
                         struct error *error)
{
    struct spec *spec = &request->spec;
    memmove(spec->shape + 1, spec->shape, (size_t)spec->rank * sizeof *spec->shape);
    spec->shape[0] = samples;
    spec->rank++;
    if (request_plan(request, plan, error) && check_seeks(plan, error))
        return true;
    return error_add_context(error, "as the tensor [%.200s] of all samples",
                             shape_text(spec->shape, spec->rank, ", ").text);
}

static bool plan_field(const struct dataset *dataset, struct field *field, struct request *request,
                       struct error *error)
{
    const struct plan *plan = &field->plan;
    if (!plan_samples(request, dataset->samples, &field->plan, error))
        return false;
    field->form.pitch = plan->bytes / dataset->samples;
    if (field->form.max_length > 0)
        field->form.unit_bytes = field->form.pitch / field->form.max_length;
    field->needs_device =
        plan->spec.device.kind != DEVICE_AUTO || plan->spec.generator->depends_on_device;
    const struct stored_tensor tensor = describe_plan(plan, field->name);
    if (dataset->format->check && !dataset->format->check(&tensor, error))
        return false;
    request->format = FORMAT_RAW;
    char *url = canonical_url(request, plan, NULL, error);
    if (!url)
        return false;
    field->identity = xxh3_128(url, strlen(url));
    identify_form(&field->form, &field->identity);
    free(url);
    return true;
}

/* The reader of an interleaved file keeps the state of each field that it will come back to. With
 * more such fields than states, the reader would wait for itself. */
static bool check_states(struct loading *loading, const struct field *field, struct error *error)
{
    const struct file_format *format = loading->dataset->format;
    const struct generator *generator = field->plan.spec.generator;
    const unsigned most = generator->sequence ? generator->sequence->max_states : 0;
    if (most == 0 || !format->lay_out)
        return true;
    loading->pooled++;
    loading->dataset->folder.max_readers = most / loading->pooled;
    if (loading->pooled <= most)
        return true;
    return fail_key(error, "generator",
                    "the format %s can have at most %u fields from %s and its kind; use another "
                    "format or generator",
                    format->info->name, most, generator->name);
}

/* A `range` numbers the samples, and repeated numbers would go unnoticed. */
static bool check_numbering(const struct request *request, const struct plan *plan,
                            struct error *error)
{
    if (!range_outgrows_default(request, plan))
        return true;
    return fail_key(error, "dtype",
                    "values of this range would repeat in float32, the default; give int64 or "
                    "float64, or float32 to keep those values");
}

static struct field *new_field(struct loading *loading, struct error *error)
{
    struct dataset *dataset = loading->dataset;
    if (dataset->field_count == MAX_DATASET_FIELDS) {
        fail_key(error, "tensors", "a dataset may have at most %d fields", MAX_DATASET_FIELDS);
        return NULL;
    }
    if (dataset->field_count == loading->capacity) {
        loading->capacity = 2 * loading->capacity + 8;
        void *grown =
            arena_alloc(&dataset->folder.arena, loading->capacity * sizeof(void *), error);
        if (!grown)
            return NULL;
        if (dataset->fields)
            memcpy(grown, (void *)dataset->fields, dataset->field_count * sizeof(void *));
        dataset->fields = (struct field **)grown;
    }
    struct field *field = arena_alloc(&dataset->folder.arena, sizeof *field, error);
    if (field)
        dataset->fields[dataset->field_count++] = field;
    return field;
}

/* A json_visitor. */
static bool add_field(void *context, const char *name, json_t *keys, struct error *error)
{
    struct loading *loading = context;
    struct resolver *resolver = loading->resolver;
    if (json_is_null(keys))
        return true; /* as in a checkpoint, this is no tensor */
    struct request request;
    struct key_sources sources;
    if (!job_poll(error) || !check_name(name, error) ||
        !rules_request(&resolver->rules, name, keys, &request, &sources, error))
        return false;
    struct field *field = new_field(loading, error);
    if (!field)
        return false;
    memcpy(field->name, name, strlen(name) + 1);
    if (!read_form(loading->dataset, keys, sources.own_keys, &request, &field->form, error) ||
        !check_keys(&request, error) || !plan_field(loading->dataset, field, &request, error) ||
        (!field->form.jpeg &&
         !check_discarded_keys(&resolver->rules, &sources, &request, &field->plan, error)) ||
        !seed_list_add(&resolver->seeds, field->name, &sources, &request, &field->plan, error) ||
        !check_numbering(&request, &field->plan, error) || !check_states(loading, field, error))
        return error_add_field(error, field);

    memcpy(request.name, name, strlen(name) + 1); /* for warnings, in place of any `source` */
    manifest_warnings_note(&resolver->warnings, &request, &field->plan);
    loading->dataset->needs_device |= field->needs_device;
    loading->dataset->folder.starts_slowly |= field->plan.spec.generator->sequence != NULL;
    loading->bytes += field->plan.bytes;
    return dataset_check_size(loading->bytes, error);
}

static int compare_names(const void *left, const void *right)
{
    const struct field *const *a = (const struct field *const *)left;
    const struct field *const *b = (const struct field *const *)right;
    return strcmp((*a)->name, (*b)->name);
}

bool dataset_read_fields(struct dataset *dataset, struct resolver *resolver, struct error *error)
{
    struct loading loading = {.dataset = dataset, .resolver = resolver};
    if (!resolver_visit_own(resolver, add_field, &loading, error))
        return false;
    if (dataset->field_count == 0)
        return fail_key(error, "tensors",
                        "a dataset needs a field, as in {\"x\": {\"shape\": [3, 4]}}");
    qsort((void *)dataset->fields, dataset->field_count, sizeof(void *), compare_names);
    for (size_t k = 1; k < dataset->field_count; k++)
        if (strcmp(dataset->fields[k - 1]->name, dataset->fields[k]->name) == 0)
            return fail(error, STATUS_INVALID, "in 'tensors': '%s': is given twice",
                        dataset->fields[k]->name);
    return seed_list_check(&resolver->seeds, error);
}
