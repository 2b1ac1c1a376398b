#include "client/disk/loader.h"

#include <stdlib.h>
#include <string.h>

#include "client/disk/input.h"
#include "proto/program/file.h"
#include "proto/program/log.h"

struct model {
    struct resolver *resolver;
    const char *path;
    json_t *own;      /* the names that the manifest has itself, as keys */
    json_t *shards;   /* the paths of an index's shards */
    json_t *shard_of; /* for each tensor's name, the last shard that has it */
    bool has_warned;
};

/* NULL if the header has no readable metadata. */
static json_t *metadata_of(const struct safetensors_list *list)
{
    const struct text text = list->metadata;
    return text.data ? json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL) : NULL;
}

/* Whether a header has metadata other than what we write. */
static bool has_other_metadata(const struct safetensors_list *list)
{
    json_t *metadata = metadata_of(list);
    const char *format = json_string_value(json_object_get(metadata, "format"));
    const size_t kept = format && strcmp(format, "pt") == 0 ? 1 : 0;
    const bool has_other = json_object_size(metadata) > kept;
    json_decref(metadata);
    return has_other;
}

/* input_close is due even after a failure. */
static bool read_header(struct input *input, struct model *model, const char *path,
                        struct error *error)
{
    if (!input_open(input, path, FROM_CACHE, error) ||
        !input_read_header(input, FORMAT_SAFETENSORS, error)) {
        if (error->status == STATUS_INVALID)
            error_add_context(error, "%s", path);
        return false;
    }
    if (!model->has_warned && !model->resolver->rules.metadata &&
        has_other_metadata(&input->list)) {
        log_message(&warning_log,
                    "the metadata of %s is dropped; a checkpoint has only format=pt, unless its "
                    "manifest has \"metadata\"",
                    input->name);
        model->has_warned = true;
    }
    return true;
}

static bool add_item(struct resolver *resolver, struct safetensors_item *item, struct error *error)
{
    json_t *one = safetensors_json(&(struct safetensors_list){.items = item, .count = 1}, error);
    const bool ok =
        one && resolver_add(resolver, item->name, json_object_get(one, item->name), error);
    json_decref(one);
    return ok;
}

/* `shard` is the file's item in model->shards, or NULL if the model is one file. */
static bool add_file(struct model *model, const char *path, const json_t *shard,
                     struct error *error)
{
    struct input input;
    bool ok = read_header(&input, model, path, error);
    for (size_t k = 0; ok && k < input.list.count; k++) {
        struct safetensors_item *item = &input.list.items[k];
        if (!json_object_get(model->own, item->name) &&
            json_object_get(model->shard_of, item->name) == shard)
            ok = add_item(model->resolver, item, error);
    }
    input_close(&input);
    return ok;
}

static bool note_shard(struct model *model, const char *path, const struct safetensors_list *list,
                       struct error *error)
{
    json_t *shard = json_string_nocheck(path);
    bool ok = json_array_append_new(model->shards, shard) == 0;
    for (size_t k = 0; ok && k < list->count; k++)
        ok = json_object_set_nocheck(model->shard_of, list->items[k].name, shard) == 0;
    return ok || fail_memory(error);
}

/* For each row of an index. The shards lie beside the index. */
static bool find_shard(void *context, const char *name, json_t *file, struct error *error)
{
    struct model *model = context;
    if (json_object_get(model->shard_of, name)) /* its shard is listed */
        return true;
    const struct path path =
        path_beside(model->path, json_is_string(file) ? json_string_value(file) : "");
    struct input input;
    const bool ok = read_header(&input, model, path.text, error) &&
                    note_shard(model, path.text, &input.list, error);
    input_close(&input);
    if (!ok)
        return false;
    if (!json_object_get(model->shard_of, name))
        return fail(error, STATUS_INVALID, "%s lacks '%s', which the index puts there", path.text,
                    name);
    return true;
}

static bool list_shards(struct model *model, struct error *error)
{
    struct json_outline index;
    size_t length = 0;
    char *text = file_read(model->path, MAX_MANIFEST_BYTES, &length, error);
    if (!text)
        return false;
    bool ok = json_read_outline(&index, (struct text){text, length}, "weight_map", error);
    json_t *map = json_object_get(index.tree.root, "weight_map");
    if (ok && !json_is_object(map))
        ok = fail(error, STATUS_INVALID, "%s has no weight_map", model->path);
    ok = ok && json_visit_members(&index, map, find_shard, model, error);
    if (index.is_faulty)
        error_add_context(error, "%s", model->path);
    json_tree_free(&index.tree);
    free(text);
    return ok;
}

/* Each header is read twice, so that only one is in memory at a time. */
static bool add_shards(struct model *model, struct error *error)
{
    if (!list_shards(model, error))
        return false;
    for (size_t k = 0; k < json_array_size(model->shards); k++) {
        const json_t *shard = json_array_get(model->shards, k);
        if (!add_file(model, json_string_value(shard), shard, error))
            return false;
    }
    return true;
}

static bool add_own(void *context, const char *name, json_t *keys, struct error *error)
{
    struct model *model = context;
    if (json_object_set(model->own, name, json_true()) != 0)
        return fail_memory(error);
    return resolver_add(model->resolver, name, keys, error);
}

static bool add_own_and_model(struct model *model, struct error *error)
{
    struct resolver *resolver = model->resolver;
    if (!model->own || !model->shards || !model->shard_of)
        return fail_memory(error);
    if (resolver->rules.tensors && !json_is_object(resolver->rules.tensors))
        return fail_key(error, "tensors", "must be an object");
    if (resolver->rules.tensors && !resolver_visit_own(resolver, add_own, model, error))
        return false;
    resolver->from_model = true;
    if (format_of_path(model->path) == FORMAT_JSON)
        return add_shards(model, error);
    return add_file(model, model->path, NULL, error);
}

static bool add_tensors(struct resolver *resolver, const char *like, struct error *error)
{
    if (!like)
        return resolver_visit_own(resolver, resolver_add, resolver, error);
    struct model model = {
        .resolver = resolver,
        .path = like,
        .own = json_object(),
        .shards = json_array(),
        .shard_of = json_object(),
    };
    const bool ok = add_own_and_model(&model, error);
    json_decref(model.own);
    json_decref(model.shards);
    json_decref(model.shard_of);
    return ok;
}

/* Names the manifest if its JSON is at fault, or says that a manifest is needed. Returns false. */
static bool add_file_context(const struct loader *loader, struct error *error)
{
    if (loader->resolver.outline.is_faulty && loader->path)
        error_add_context(error, "%s", loader->source.name);
    if (!loader->path && strcmp(error->field, "rules") == 0)
        error_add_context(error, "this model needs a manifest of rules, with the model as --like");
    return false;
}

bool loader_open(struct loader *loader, const char *path, struct error *error)
{
    struct text text = text_of("{}");
    *loader = (struct loader){.path = path};
    if (path) {
        if (!manifest_source_read(&loader->source, path, error))
            return false;
        text = (struct text){loader->source.text, loader->source.length};
    }
    if (!resolver_open(&loader->resolver, text, &warning_log, error))
        return add_file_context(loader, error);
    return resolver_refuse_dataset(&loader->resolver, error);
}

bool loader_load(struct loader *loader, const char *like, struct manifest *manifest,
                 struct error *error)
{
    if (!add_tensors(&loader->resolver, like, error) ||
        !resolver_finish(&loader->resolver, manifest, error))
        return add_file_context(loader, error);
    if (loader->source.is_recipe && !recipe_check_checkpoint(loader->path, manifest, error))
        return false;
    resolver_warn(&loader->resolver, true);
    return true;
}

bool loader_load_list(struct loader *loader, const struct safetensors_list *list,
                      struct manifest *manifest, struct error *error)
{
    loader->resolver.from_model = true;
    for (size_t k = 0; k < list->count; k++)
        if (!add_item(&loader->resolver, &list->items[k], error))
            return false;
    return resolver_finish(&loader->resolver, manifest, error);
}

json_t *loader_lacking_metadata(const struct loader *loader, const struct safetensors_list *list)
{
    const char *text = loader->resolver.rules.metadata;
    json_t *lacking = json_loads(text ? text : "{}", 0, NULL);
    json_t *found = text ? metadata_of(list) : NULL;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (found, name, value)
        if (json_equal(value, json_object_get(lacking, name)))
            json_object_del(lacking, name);
    json_decref(found);
    return lacking;
}

void loader_close(struct loader *loader)
{
    resolver_close(&loader->resolver);
    free(loader->source.text);
}
