#include "proto/manifest/resolver.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/manifest/sections.h"
#include "proto/spec/canonical.h"

#define MALLOC_OVERHEAD 24 /* at most, with a string's terminator */

bool resolver_open(struct resolver *resolver, struct text text, const struct logger *warnings,
                   struct error *error)
{
    *resolver = (struct resolver){.warnings = {.logger = warnings}};
    return json_read_outline(&resolver->outline, text, "tensors", error) &&
           levels_read(&resolver->levels, resolver->outline.tree.root, error);
}

bool resolver_visit_own(struct resolver *resolver, json_visitor *visit, void *context,
                        struct error *error)
{
    json_t *tensors = resolver->levels.tensors;
    if (!json_is_object(tensors))
        return fail_key(error, "tensors", "is required, as in {\"w\": {\"shape\": [3, 4]}}");
    return json_visit_members(&resolver->outline, tensors, visit, context, error);
}

static bool hold(struct manifest *manifest, size_t bytes, struct error *error)
{
    if (!job_charge(bytes, error))
        return false;
    manifest->held_bytes += bytes;
    return true;
}

static char *hold_copy(struct manifest *manifest, const char *string, struct error *error)
{
    if (!hold(manifest, strlen(string) + MALLOC_OVERHEAD, error))
        return NULL;
    char *copy = strdup(string);
    if (!copy)
        fail_memory(error);
    return copy;
}

static struct manifest_tensor *add_row(struct resolver *resolver, struct error *error)
{
    struct manifest *manifest = &resolver->manifest;
    if (manifest->count == resolver->capacity) {
        const size_t more = resolver->capacity / 4 + 16;
        if (!hold(manifest, more * sizeof *manifest->tensors, error))
            return NULL;
        struct manifest_tensor *rows =
            realloc(manifest->tensors, (resolver->capacity + more) * sizeof *rows);
        if (!rows) {
            fail_memory(error);
            return NULL;
        }
        manifest->tensors = rows;
        resolver->capacity += more;
    }
    manifest->tensors[manifest->count] = (struct manifest_tensor){0};
    return &manifest->tensors[manifest->count++];
}

static bool declare_tensor(json_t *keys, const struct plan *plan, struct stored_tensor *declared,
                           struct error *error)
{
    json_t *stored = levels_stored(keys);
    if (stored)
        return read_stored(stored, plan, declared, error);
    *declared = safetensors_stored(plan);
    if (!plan->dtype->safetensors)
        return fail_key(error, "dtype", "safetensors has no %s", plan->dtype->name);
    return safetensors_can_hold(plan, error);
}

static bool hold_declared(struct manifest *manifest, struct manifest_tensor *tensor,
                          const struct stored_tensor *declared, struct error *error)
{
    const size_t bytes = (size_t)declared->rank * sizeof *tensor->shape;
    if (!hold(manifest, bytes + MALLOC_OVERHEAD, error))
        return false;
    tensor->shape = malloc(bytes + 1);
    if (!tensor->shape)
        return fail_memory(error);
    memcpy(tensor->shape, declared->shape, bytes);
    tensor->rank = declared->rank;
    tensor->dtype = declared->dtype;
    return true;
}

/* Plans a tensor, and checks what it inherits. */
static bool plan_tensor(struct resolver *resolver, const char *name,
                        const struct key_sources *sources, const struct request *request,
                        struct plan *plan, struct error *error)
{
    const bool is_exempt = resolver->from_model && resolver->is_verifying;
    const bool states_values =
        (sources->own_keys & KEY_BIT(KEY_DIST)) != 0 || sources->own_keys >> KEY_FIRST_PARAM != 0;
    const bool is_unruled =
        sources->is_header_entry && !sources->rule && !states_values && !is_exempt;
    if (is_unruled && resolver->from_model && !check_unruled_integers(name, request, error))
        return false;
    if (!request_plan(request, plan, error) ||
        !check_discarded_keys(&resolver->levels, sources, request, plan, error))
        return false;
    if (is_unruled && !check_unruled_values(name, request, plan, error))
        return false;
    return is_exempt || seed_list_add(&resolver->seeds, name, sources, request, plan, error);
}

static bool resolve_tensor(struct resolver *resolver, struct manifest_tensor *tensor, json_t *keys,
                           struct error *error)
{
    struct request request;
    struct plan plan;
    struct stored_tensor declared;
    struct key_sources sources;
    if (!levels_request(&resolver->levels, tensor->name, keys, &request, &sources, error))
        return false;
    if (!plan_tensor(resolver, tensor->name, &sources, &request, &plan, error) ||
        !declare_tensor(keys, &plan, &declared, error))
        return error_add_tensor(error, tensor->name);
    if (!hold_declared(&resolver->manifest, tensor, &declared, error))
        return false;
    request.format = FORMAT_RAW;
    /* The plan has the stream of any source. Warnings name the tensor itself. */
    snprintf(request.name, sizeof request.name, "%s", tensor->name);
    manifest_warnings_note(&resolver->warnings, &request, &plan);
    tensor->bytes = plan.bytes;
    tensor->needs_device =
        plan.spec.device.kind != DEVICE_AUTO || plan.spec.generator->depends_on_device;
    /* A copy, since what a stream wrote keeps a gap of kilobytes behind it in the heap. */
    char *query = complete_query(&request, &plan, error);
    if (query)
        tensor->query = hold_copy(&resolver->manifest, query, error);
    free(query);
    return tensor->query != NULL;
}

/* What is no tensor gets a row without a query, until the names have been checked for repeats. */
bool resolver_add(void *context, const char *name, json_t *keys, struct error *error)
{
    struct resolver *resolver = context;
    struct manifest *manifest = &resolver->manifest;
    const bool is_tensor = strcmp(name, "__metadata__") != 0 && !json_is_null(keys);
    if (is_tensor && resolver->levels.names == MAX_MANIFEST_TENSORS)
        return fail_key(error, "tensors", "a manifest may have at most %d", MAX_MANIFEST_TENSORS);
    struct manifest_tensor *tensor = add_row(resolver, error);
    if (!tensor)
        return false;
    tensor->name = hold_copy(manifest, name, error);
    if (!tensor->name || (is_tensor && !resolve_tensor(resolver, tensor, keys, error)))
        return false;
    manifest->bytes += tensor->bytes;
    if (manifest->bytes > INT64_MAX)
        return fail_key(error, "tensors", "together they must be under 2^63 bytes");
    return true;
}

struct sorting {
    size_t comparisons;
    bool stopped;
    struct error *error;
};

/* qsort cannot be left, but it soon ends once all rows are equal. */
static int compare_names(const void *left, const void *right, void *context)
{
    struct sorting *sorting = context;
    if (!sorting->stopped && ++sorting->comparisons % 1024 == 0)
        sorting->stopped = !job_poll(sorting->error);
    if (sorting->stopped)
        return 0;
    const struct manifest_tensor *a = left, *b = right;
    return strcmp(a->name, b->name);
}

/* Sorting finds repeats at a cost that no choice of names can raise, as it could a hash table's. */
static bool sort_by_name(struct manifest *manifest, struct error *error)
{
    struct manifest_tensor *rows = manifest->tensors;
    struct sorting sorting = {.error = error};
    if (manifest->count > 0)
        qsort_r(rows, manifest->count, sizeof *rows, compare_names, &sorting);
    if (sorting.stopped)
        return false;
    for (size_t k = 1; k < manifest->count; k++)
        if (strcmp(rows[k - 1].name, rows[k].name) == 0)
            return fail(error, STATUS_INVALID, "in 'tensors': " QUOTED ": is given twice",
                        QUOTE(text_of(rows[k].name)));
    return true;
}

/* Puts wider types first, in the order that they have, and drops the rows that are no tensors. */
static bool group_by_width(struct manifest *manifest, struct error *error)
{
    struct manifest_tensor *grouped = calloc(manifest->count + 1, sizeof *grouped);
    size_t count = 0, widest = 0;
    if (!grouped)
        return fail_memory(error);
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype->size > widest)
            widest = dtype->size;
    for (size_t width = widest; width > 0; width--)
        for (size_t k = 0; k < manifest->count; k++)
            if (manifest->tensors[k].query && manifest->tensors[k].dtype->size == width)
                grouped[count++] = manifest->tensors[k];
    for (size_t k = 0; k < manifest->count; k++)
        if (!manifest->tensors[k].query)
            free(manifest->tensors[k].name);
    free(manifest->tensors);
    manifest->tensors = grouped;
    manifest->count = count;
    return true;
}

static bool copy_settings(struct manifest *manifest, const struct levels *levels,
                          struct error *error)
{
    manifest->shard_bytes = levels->shard_bytes;
    if (!levels->metadata)
        return true;
    manifest->metadata = hold_copy(manifest, levels->metadata, error);
    return manifest->metadata != NULL;
}

bool resolver_finish(struct resolver *resolver, struct manifest *manifest, struct error *error)
{
    const size_t scratch_bytes = resolver->manifest.count * sizeof *manifest->tensors;
    if (!seed_list_check(&resolver->seeds, error) || !job_charge(scratch_bytes, error))
        return false;
    const bool ok =
        sort_by_name(&resolver->manifest, error) && group_by_width(&resolver->manifest, error);
    job_refund(scratch_bytes);
    if (!ok || !copy_settings(&resolver->manifest, &resolver->levels, error))
        return false;
    *manifest = resolver->manifest;
    resolver->manifest = (struct manifest){0};
    resolver->capacity = 0;
    seed_list_free(&resolver->seeds);
    return true;
}

void resolver_warn(const struct resolver *resolver, bool has_seen_all)
{
    manifest_warnings_give(&resolver->warnings, has_seen_all ? &resolver->levels : NULL);
}

void resolver_close(struct resolver *resolver)
{
    const size_t held_bytes = resolver->manifest.held_bytes;
    manifest_free(&resolver->manifest);
    job_refund(held_bytes);
    seed_list_free(&resolver->seeds);
    levels_free(&resolver->levels);
    json_tree_free(&resolver->outline.tree);
}

bool resolver_refuse_dataset(const struct resolver *resolver, struct error *error)
{
    return !resolver->levels.dataset ||
           fail_key(error, "dataset",
                    "a dataset is a folder of files, not one checkpoint; use `tensorwell write` "
                    "and `tensorwell verify DIR`, or /v1/s3");
}

bool resolve_manifest(struct manifest *manifest, struct text text, struct error *error)
{
    struct resolver resolver;
    *manifest = (struct manifest){0};
    const bool ok = resolver_open(&resolver, text, NULL, error) &&
                    resolver_refuse_dataset(&resolver, error) &&
                    resolver_visit_own(&resolver, resolver_add, &resolver, error) &&
                    resolver_finish(&resolver, manifest, error);
    resolver_close(&resolver);
    return ok;
}
