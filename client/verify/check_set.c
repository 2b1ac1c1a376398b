/* Checks safetensors files, as one set, against a manifest. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/loader.h"
#include "client/verify/check.h"
#include "client/verify/check_index.h"

/* The three objects are maps in which a file is a JSON string of its path. */
struct set {
    struct check *check;
    struct loader loader;
    bool follows_files;       /* the manifest lists no tensors, so it applies to each file's */
    bool has_followed;        /* and has been applied to a file */
    struct manifest manifest; /* sorted by name */
    struct shard_index index;
    json_t *paths;       /* every file, in the order of checking */
    json_t *read;        /* the files whose headers were read */
    json_t *found;       /* the file of each tensor, by its name */
    uint64_t data_bytes; /* of those tensors */
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct manifest_tensor *)left)->name,
                  ((const struct manifest_tensor *)right)->name);
}

static void sort_by_name(struct manifest *manifest)
{
    qsort(manifest->tensors, manifest->count, sizeof *manifest->tensors, compare_names);
}

static bool load_manifest(struct set *set, struct error *error)
{
    const struct check *check = set->check;
    if (!loader_open(&set->loader, check->manifest_path, error))
        return false;
    set->loader.resolver.is_verifying = true;
    set->follows_files = !check->like_path && !set->loader.resolver.rules.tensors;
    if (set->follows_files)
        return true;
    if (!loader_load(&set->loader, check->like_path, &set->manifest, error))
        return false;
    sort_by_name(&set->manifest);
    return true;
}

/* `checkpoint -o x.json` writes safetensors, so the extension alone does not tell. */
static bool is_index(const char *path)
{
    struct stat found;
    if (format_of_path(path) != FORMAT_JSON)
        return false;
    if (stat(path, &found) != 0 || !S_ISREG(found.st_mode))
        return true; /* a pipe can be read only once */
    struct input input;
    struct error ignored;
    const bool is_safetensors =
        input_open(&input, path, FROM_CACHE, &ignored) &&
        safetensors_begins((struct text){input.prefix, input.prefix_length});
    input_close(&input);
    return !is_safetensors;
}

static bool add_path(struct set *set, const char *path, struct error *error)
{
    if (!is_index(path))
        return add_shard_path(set->paths, path) || fail_memory(error);
    if (set->index.path)
        return fail(error, STATUS_INVALID, "a set has one index, but there are %s and %s",
                    set->index.path, path);
    set->check->findings.is_set = true;
    return index_read(&set->index, path, set->paths, &set->check->findings, error);
}

static bool note_tensors(struct set *set, json_t *file, struct error *error)
{
    const struct safetensors_list *list = &set->check->input.list;
    for (size_t k = 0; k < list->count; k++) {
        const struct safetensors_item *item = &list->items[k];
        const json_t *other = json_object_get(set->found, item->name);
        if (other)
            mismatch(&set->check->findings, "repeated", item->name, "is in %s too",
                     json_string_value(other));
        else
            set->data_bytes += item->end - item->begin;
        /* Of two copies, keep the one that is where the index says. */
        if (other && json_object_get(set->index.places, item->name) != file)
            continue;
        if (json_object_set_nocheck(set->found, item->name, file) != 0)
            return fail_memory(error);
    }
    return json_object_set_nocheck(set->read, json_string_value(file), file) == 0 ||
           fail_memory(error);
}

static void report_missing(struct set *set, const char *where)
{
    const struct manifest *manifest = &set->manifest;
    if (set->check->is_shard || set->follows_files)
        return;
    for (size_t k = 0; k < manifest->count; k++)
        if (!json_object_get(set->found, manifest->tensors[k].name))
            mismatch(&set->check->findings, "missing", manifest->tensors[k].name,
                     "is in the manifest, but not in %s", where);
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
    json_t *lacking = loader_lacking_metadata(loader, &check->input.list);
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

static bool check_tensors(struct set *set, struct error *error)
{
    struct check *check = set->check;
    if (set->follows_files) {
        manifest_free(&set->manifest);
        if (!loader_load_list(&set->loader, &check->input.list, &set->manifest, error))
            return false;
        sort_by_name(&set->manifest);
        set->has_followed = true;
    }
    if (!check_metadata(check, &set->loader, error))
        return false;
    for (size_t k = 0; k < check->input.list.count; k++)
        if (!check_item(check, &set->manifest, &check->input.list.items[k], error))
            return false;
    return true;
}

static bool check_member(struct set *set, json_t *file, struct error *error)
{
    struct check *check = set->check;
    const char *path = json_string_value(file);
    if (check->findings.is_set && !is_dash(path) && access(path, F_OK) != 0 && errno == ENOENT) {
        check->findings.file = path;
        mismatch(&check->findings, "missing_shard", NULL, "the shard is missing");
        return true;
    }
    if (!check_open(check, path, error))
        return false;
    if (!input_read_header(&check->input, FORMAT_SAFETENSORS, error))
        return check_note_damage(check, error);
    if (!note_tensors(set, file, error))
        return false;
    if (!check->findings.is_set)
        report_missing(set, "the file");
    return check_tensors(set, error) &&
           check_length(check, check->input.header.length + check->input.list.data_bytes, error);
}

static bool check_members(struct set *set, struct error *error)
{
    const char *path = NULL;
    json_t *file = NULL;
    json_object_foreach (set->paths, path, file) {
        const bool ok = check_member(set, file, error);
        check_close(set->check);
        if (!ok)
            return false;
    }
    return true;
}

/* What shows only once every file has been seen. */
static bool check_totals(struct set *set, struct error *error)
{
    struct findings *findings = &set->check->findings;
    findings->file = NULL;
    if (set->index.path && json_object_size(set->paths) == 0 && findings->mismatch)
        return true; /* the index is damaged, so nothing is known of the shards */
    if (findings->is_set)
        report_missing(set, "any shard");
    if (set->index.path) {
        index_check_places(&set->index, set->found, set->read, findings);
        if (json_object_size(set->read) == json_object_size(set->paths))
            index_check_size(&set->index, set->data_bytes, findings);
    }
    /* Only a manifest that lists its tensors, and lists none, can be equal to no tensors. */
    const bool may_be_empty =
        !set->check->is_shard && !set->check->like_path && !set->follows_files;
    if (findings->tensors > 0 || findings_differ(findings) || may_be_empty)
        return true;
    return fail(error, STATUS_INVALID, "nothing was checked: there are no tensors in %s",
                findings->is_set ? "the shards" : "the file");
}

bool check_set(struct check *check, size_t count, char **paths, struct error *error)
{
    struct set set = {
        .check = check, .paths = json_object(), .read = json_object(), .found = json_object()};
    check->findings.is_set = count > 1;
    bool ok = (set.paths && set.read && set.found) || fail_memory(error);
    ok = ok && load_manifest(&set, error);
    for (size_t k = 0; ok && k < count; k++)
        ok = add_path(&set, paths[k], error);
    ok = ok && check_members(&set, error) && check_totals(&set, error);
    /* Only after the last file is it known which rules no tensor takes. */
    if (set.has_followed)
        resolver_warn(&set.loader.resolver, !check->is_shard);
    manifest_free(&set.manifest);
    loader_close(&set.loader);
    index_free(&set.index);
    json_decref(set.paths);
    json_decref(set.read);
    json_decref(set.found);
    return ok;
}
