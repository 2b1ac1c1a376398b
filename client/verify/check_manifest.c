#include "client/verify/check_manifest.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/local_engine.h"
#include "client/verify/compare.h"

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct manifest_tensor *)left)->name,
                  ((const struct manifest_tensor *)right)->name);
}

static void sort_by_name(struct manifest *manifest)
{
    qsort(manifest->tensors, manifest->count, sizeof *manifest->tensors, compare_names);
}

bool expectation_load(struct expectation *expectation, const struct check *check,
                      struct error *error)
{
    struct loader *loader = &expectation->loader;
    if (!loader_open(loader, check->manifest_path, error))
        return false;
    loader->resolver.is_verifying = true;
    expectation->follows_files = !check->like_path && !loader->resolver.levels.tensors;
    expectation->is_shard = check->is_shard;
    if (expectation->follows_files)
        return true;
    if (!loader_load(loader, check->like_path, &expectation->manifest, error))
        return false;
    sort_by_name(&expectation->manifest);
    return true;
}

void expectation_free(struct expectation *expectation)
{
    /* Only after the last file is it known which rules no tensor takes. */
    if (expectation->follows_files && expectation->has_engine)
        resolver_warn(&expectation->loader.resolver, !expectation->is_shard);
    manifest_free(&expectation->manifest);
    loader_close(&expectation->loader);
}

static bool follow_file(struct expectation *expectation, const struct safetensors_list *list,
                        struct error *error)
{
    manifest_free(&expectation->manifest);
    if (!loader_load_list(&expectation->loader, list, &expectation->manifest, error))
        return false;
    sort_by_name(&expectation->manifest);
    return true;
}

static bool check_item(struct check *check, const struct manifest *manifest,
                       const struct safetensors_item *item, struct error *error)
{
    const struct manifest_tensor key = {.name = (char *)item->name};
    const struct manifest_tensor *tensor =
        bsearch(&key, manifest->tensors, manifest->count, sizeof key, compare_names);
    if (!tensor) {
        mismatch(&check->findings, "extra", item->name, "is in the file, but not in the manifest");
        return true;
    }
    const struct stored_tensor stored = safetensors_tensor(item);
    const struct stored_tensor declared = manifest_declared(tensor);
    struct plan plan;
    if (!manifest_plan(tensor, &plan, error))
        return false;
    if (!compare_header(&check->findings, &stored, &declared) || check->is_cut_short)
        return true;
    return check_skip_to(check, item, error) && compare_tensor(check, &stored, &plan, error);
}

static bool check_metadata(struct check *check, const struct loader *loader, struct error *error)
{
    json_t *lacking = loader_lacking_metadata(loader, &check->list);
    const char *name = NULL;
    json_t *value = NULL;
    if (!lacking)
        return fail_memory(error);
    json_object_foreach (lacking, name, value)
        mismatch(&check->findings, "metadata", NULL,
                 "the metadata does not have " QUOTED " as " QUOTED, QUOTE(text_of(name)),
                 QUOTE(text_of(json_string_value(value))));
    json_decref(lacking);
    return true;
}

bool check_manifest(struct check *check, struct expectation *expectation, struct error *error)
{
    if (expectation->follows_files && !follow_file(expectation, &check->list, error))
        return false;
    if (!expectation->has_engine && !open_local_engine(&check->engine, check->options, error))
        return false;
    expectation->has_engine = true;
    if (!check_metadata(check, &expectation->loader, error))
        return false;
    for (size_t k = 0; k < check->list.count; k++)
        if (!check_item(check, &expectation->manifest, &check->list.items[k], error))
            return false;
    return true;
}
