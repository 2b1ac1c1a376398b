#include "proto/manifest/resolver.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/manifest/sections.h"
#include "proto/spec/canonical.h"

bool resolver_open(struct resolver *resolver, struct text text, const struct logger *warnings,
                   struct error *error)
{
    *resolver = (struct resolver){.warnings = {.logger = warnings}};
    return json_read_outline(&resolver->outline, text, "tensors", error) &&
           rules_read(&resolver->rules, resolver->outline.tree.root, error);
}

bool resolver_visit_own(struct resolver *resolver, json_visitor *visit, void *context,
                        struct error *error)
{
    json_t *tensors = resolver->rules.tensors;
    if (!json_is_object(tensors))
        return fail_key(error, "tensors", "is required, as in {\"w\": {\"shape\": [3, 4]}}");
    return json_visit_members(&resolver->outline, tensors, visit, context, error);
}

static char *copy_string(struct manifest *manifest, const char *string, struct error *error)
{
    return arena_copy(&manifest->arena, string, strlen(string), error);
}

static struct manifest_tensor *add_row(struct resolver *resolver, struct error *error)
{
    struct manifest *manifest = &resolver->manifest;
    if (manifest->count == resolver->capacity) {
        const size_t more = resolver->capacity / 4 + 16;
        if (!job_charge(more * sizeof *manifest->tensors, error))
            return NULL;
        manifest->held_bytes += more * sizeof *manifest->tensors;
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

static bool declare_plan(json_t *keys, const struct plan *plan, struct stored_tensor *declared,
                         struct error *error)
{
    json_t *stored = rules_member(keys, "stored");
    if (stored)
        return read_stored(stored, plan, declared, error);
    *declared = safetensors_stored(plan);
    if (!plan->dtype->safetensors)
        return fail_key(error, "dtype", "safetensors has no %s", plan->dtype->name);
    return safetensors_can_hold(plan, error);
}

static bool declare_tensor(json_t *keys, bool is_transposed, const struct plan *plan,
                           struct stored_tensor *declared, struct error *error)
{
    if (!is_transposed)
        return declare_plan(keys, plan, declared, error);
    struct plan transposed = *plan; /* a copy, since the query is written from the original */
    return plan_transpose(&transposed, error) && declare_plan(keys, &transposed, declared, error);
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
        !check_discarded_keys(&resolver->rules, sources, request, plan, error))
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
    if (!rules_request(&resolver->rules, tensor->name, keys, &request, &sources, error))
        return false;
    if (!plan_tensor(resolver, tensor->name, &sources, &request, &plan, error) ||
        !rules_transposed(keys, &tensor->is_transposed, error) ||
        !declare_tensor(keys, tensor->is_transposed, &plan, &declared, error))
        return error_add_tensor(error, tensor->name);
    const size_t shape_bytes = (size_t)declared.rank * sizeof *tensor->shape;
    tensor->shape = arena_alloc(&resolver->manifest.arena, shape_bytes, error);
    if (!tensor->shape)
        return false;
    memcpy(tensor->shape, declared.shape, shape_bytes);
    tensor->rank = declared.rank;
    tensor->dtype = declared.dtype;
    request.format = FORMAT_RAW;
    /* The plan has the stream of any source. Warnings name the tensor itself. */
    snprintf(request.name, sizeof request.name, "%s", tensor->name);
    manifest_warnings_note(&resolver->warnings, &request, &plan);
    tensor->bytes = plan.bytes;
    tensor->needs_device =
        plan.spec.device.kind != DEVICE_AUTO || plan.spec.generator->depends_on_device;
    char *query = complete_query(&request, &plan, error);
    if (query)
        tensor->query = copy_string(&resolver->manifest, query, error);
    free(query);
    return tensor->query != NULL;
}

/* Null entries and `__metadata__` get a placeholder row, so that duplicate names are found. */
bool resolver_add(void *context, const char *name, json_t *keys, struct error *error)
{
    struct resolver *resolver = context;
    struct manifest *manifest = &resolver->manifest;
    const bool is_tensor = strcmp(name, "__metadata__") != 0 && !json_is_null(keys);
    if (is_tensor && resolver->rules.names == MAX_MANIFEST_TENSORS)
        return fail_key(error, "tensors", "a manifest may have at most %d", MAX_MANIFEST_TENSORS);
    struct manifest_tensor *tensor = add_row(resolver, error);
    if (!tensor)
        return false;
    tensor->name = copy_string(manifest, name, error);
    if (!tensor->name || (is_tensor && !resolve_tensor(resolver, tensor, keys, error)))
        return false;
    manifest->bytes += tensor->bytes;
    if (manifest->bytes > INT64_MAX)
        return fail_key(error, "tensors", "together they must be under 2^63 bytes");
    return true;
}

struct sorting {
    bool wider_first;
    size_t comparisons;
    bool stopped;
    struct error *error;
};

/* qsort cannot be cancelled. After cancellation return 0 for every pair, so that it finishes
 * quickly. */
static int compare_rows(const void *left, const void *right, void *context)
{
    struct sorting *sorting = context;
    if (!sorting->stopped && ++sorting->comparisons % 1024 == 0)
        sorting->stopped = !job_poll(sorting->error);
    if (sorting->stopped)
        return 0;
    const struct manifest_tensor *a = left, *b = right;
    if (sorting->wider_first && a->dtype->size != b->dtype->size)
        return a->dtype->size > b->dtype->size ? -1 : 1;
    return strcmp(a->name, b->name);
}

static bool sort_rows(struct manifest *manifest, bool wider_first, struct error *error)
{
    struct sorting sorting = {.wider_first = wider_first, .error = error};
    const size_t scratch_bytes = 2 * manifest->count * sizeof(void *); /* what qsort allocates */
    if (!job_charge(scratch_bytes, error))
        return false;
    if (manifest->count > 0)
        qsort_r(manifest->tensors, manifest->count, sizeof *manifest->tensors, compare_rows,
                &sorting);
    job_refund(scratch_bytes);
    return !sorting.stopped;
}

/* Refuses duplicate names, drops the placeholders, and puts the tensors in the order of their data.
 * Sorting finds duplicates at a cost that no choice of names can raise, unlike a hash table. */
static bool order_tensors(struct manifest *manifest, struct error *error)
{
    struct manifest_tensor *rows = manifest->tensors;
    size_t kept = 0;
    if (!sort_rows(manifest, false, error))
        return false;
    for (size_t k = 0; k < manifest->count; k++) {
        if (k + 1 < manifest->count && strcmp(rows[k].name, rows[k + 1].name) == 0)
            return fail(error, STATUS_INVALID, "in 'tensors': " QUOTED ": is given twice",
                        QUOTE(text_of(rows[k].name)));
        if (rows[k].query)
            rows[kept++] = rows[k];
    }
    manifest->count = kept;
    return sort_rows(manifest, true, error);
}

bool resolver_finish(struct resolver *resolver, struct manifest *manifest, struct error *error)
{
    if (!seed_list_check(&resolver->seeds, error) || !order_tensors(&resolver->manifest, error))
        return false;
    if (resolver->rules.metadata) {
        resolver->manifest.metadata =
            copy_string(&resolver->manifest, resolver->rules.metadata, error);
        if (!resolver->manifest.metadata)
            return false;
    }
    *manifest = resolver->manifest;
    manifest->shard_bytes = resolver->rules.shard_bytes;
    manifest->held_bytes += manifest->arena.held_bytes;
    resolver->manifest = (struct manifest){0};
    resolver->capacity = 0;
    seed_list_free(&resolver->seeds);
    return true;
}

void resolver_warn(const struct resolver *resolver, bool has_seen_all)
{
    manifest_warnings_give(&resolver->warnings, has_seen_all ? &resolver->rules : NULL);
}

void resolver_close(struct resolver *resolver)
{
    job_refund(resolver->manifest.held_bytes + resolver->manifest.arena.held_bytes);
    manifest_free(&resolver->manifest);
    seed_list_free(&resolver->seeds);
    rules_free(&resolver->rules);
    json_tree_free(&resolver->outline.tree);
}

bool resolver_refuse_dataset(const struct resolver *resolver, struct error *error)
{
    return !resolver->rules.dataset ||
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
