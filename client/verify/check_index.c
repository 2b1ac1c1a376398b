#include "client/verify/check_index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/disk/paths.h"

static bool load_document(struct shard_index *index, struct findings *findings, struct error *error)
{
    json_error_t cause;
    FILE *file = fopen(index->path, "re");
    if (!file)
        return fail_read(index->path, error);
    index->document = json_loadf(file, JSON_ALLOW_NUL, &cause);
    const bool was_read = !ferror(file);
    if (!was_read)
        fail_read(index->path, error);
    else if (!index->document)
        mismatch(findings, "index", NULL, "the index is damaged: line %d, column %d: %s",
                 cause.line, cause.column, cause.text);
    else if (!json_is_object(json_object_get(index->document, "weight_map")))
        mismatch(findings, "index", NULL, "the index is damaged: it has no weight_map");
    fclose(file);
    return was_read;
}

json_t *add_shard_path(json_t *paths, const char *path)
{
    /* Only the folder is resolved: two links to one file are two shards to a loader. */
    char folder[PATH_MAX], resolved[3 * PATH_MAX];
    const char *key = path;
    if (!is_dash(path) && realpath(folder_of(path).text, folder)) {
        snprintf(resolved, sizeof resolved, "%s/%s", folder, basename(path));
        key = resolved;
    }
    if (!json_object_get(paths, key) &&
        json_object_set_new_nocheck(paths, key, json_string_nocheck(path)) != 0)
        return NULL;
    return json_object_get(paths, key);
}

/* `file` is a shard's name. The shards lie beside the index. */
static json_t *add_listed_shard(const struct shard_index *index, const char *file, json_t *paths)
{
    const struct path path = path_beside(index->path, file);
    return add_shard_path(paths, is_dash(path.text) ? "./-" : path.text);
}

static bool add_place(struct shard_index *index, const char *tensor, const char *file,
                      json_t *paths)
{
    if (!json_object_get(index->shards, file) &&
        json_object_set(index->shards, file, add_listed_shard(index, file, paths)) != 0)
        return false;
    return json_object_set(index->places, tensor, json_object_get(index->shards, file)) == 0;
}

bool index_read(struct shard_index *index, const char *path, json_t *paths,
                struct findings *findings, struct error *error)
{
    const char *tensor = NULL;
    json_t *file = NULL;
    *index = (struct shard_index){.path = path, .places = json_object(), .shards = json_object()};
    findings->file = path;
    if (!index->places || !index->shards)
        return fail_memory(error);
    if (!load_document(index, findings, error))
        return false;
    json_object_foreach (json_object_get(index->document, "weight_map"), tensor, file) {
        const char *name = json_string_value(file);
        if (!name || !*name || strlen(name) != json_string_length(file))
            mismatch(findings, "index", tensor, "the index does not give the name of a file");
        else if (!add_place(index, tensor, name, paths))
            return fail_memory(error);
    }
    return true;
}

void index_free(struct shard_index *index)
{
    json_decref(index->document);
    json_decref(index->places);
    json_decref(index->shards);
}

void index_check_places(const struct shard_index *index, json_t *found, const json_t *read,
                        struct findings *findings)
{
    const json_t *map = json_object_get(index->document, "weight_map");
    const char *tensor = NULL;
    json_t *place = NULL;
    findings->file = index->path;
    json_object_foreach (index->places, tensor, place) {
        const char *listed = json_string_value(place);
        const char *actual = json_string_value(json_object_get(found, tensor));
        if (actual && strcmp(actual, listed) != 0)
            mismatch(findings, "misplaced", tensor, "is in %s, but the index puts it in %s", actual,
                     listed);
        else if (!actual && json_object_get(read, listed))
            mismatch(findings, "misplaced", tensor, "is not in %s, where the index puts it",
                     listed);
    }
    if (!json_is_object(map))
        return;
    json_object_foreach (found, tensor, place)
        if (!json_object_get(map, tensor))
            mismatch(findings, "misplaced", tensor, "is in %s, but not in the index",
                     json_string_value(place));
}

void index_check_size(const struct shard_index *index, uint64_t data_bytes,
                      struct findings *findings)
{
    const json_t *size =
        json_object_get(json_object_get(index->document, "metadata"), "total_size");
    findings->file = index->path;
    if (!size || (json_is_real(size) && json_real_value(size) == (double)data_bytes))
        return;
    if (!json_is_integer(size))
        mismatch(findings, "total_size", NULL,
                 "total_size is not %" PRIu64 ", the bytes that the tensors have", data_bytes);
    else if ((uint64_t)json_integer_value(size) != data_bytes)
        mismatch(findings, "total_size", NULL,
                 "total_size is %" JSON_INTEGER_FORMAT ", but the tensors have %" PRIu64 " bytes",
                 json_integer_value(size), data_bytes);
}
