#include "proto/folders/checkpoint.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/shard.h"
#include "proto/wire/json_build.h"

/* Each header has the metadata again. */
#define MAX_REPEATED_METADATA_BYTES ((size_t)256 << 20)

struct named_shard {
    char name[NAME_MAX + 64];
    struct shard shard;
};

struct checkpoint {
    struct folder folder;
    struct manifest manifest;
    char stem[NAME_MAX + 1];
    size_t shard_count;
    struct named_shard *shards; /* by name */
    char *index;                /* NULL if it is one file */
    size_t index_length;
    struct hash128 index_identity;
};

static struct file_path checkpoint_path(const struct folder *folder, uint64_t number)
{
    const struct checkpoint *checkpoint = (const struct checkpoint *)folder;
    struct file_path path;
    if (number < checkpoint->shard_count)
        snprintf(path.text, sizeof path.text, "%s", checkpoint->shards[number].name);
    else
        snprintf(path.text, sizeof path.text, "%s.safetensors.index.json", checkpoint->stem);
    return path;
}

static bool checkpoint_size(const struct folder *folder, uint64_t number, uint64_t *size,
                            struct error *error)
{
    (void)error;
    const struct checkpoint *checkpoint = (const struct checkpoint *)folder;
    if (number < checkpoint->shard_count) {
        const struct shard *shard = &checkpoint->shards[number].shard;
        *size = shard->offsets[shard->count];
    } else {
        *size = checkpoint->index_length;
    }
    return true;
}

static struct file *checkpoint_open(const struct folder *folder, uint64_t number,
                                    struct engine *engine, struct error *error)
{
    const struct checkpoint *checkpoint = (const struct checkpoint *)folder;
    if (number < checkpoint->shard_count)
        return shard_output(&checkpoint->shards[number].shard, engine, error);
    return borrowed_file("application/json",
                         (struct text){checkpoint->index, checkpoint->index_length},
                         checkpoint->index_identity, error);
}

static void checkpoint_destroy(struct folder *folder)
{
    struct checkpoint *checkpoint = (struct checkpoint *)folder;
    for (size_t k = 0; k < checkpoint->shard_count; k++)
        shard_free(&checkpoint->shards[k].shard);
    free(checkpoint->shards);
    free(checkpoint->index);
    manifest_free(&checkpoint->manifest);
    free(checkpoint);
}

static const struct folder_kind checkpoint_kind = {
    .path = checkpoint_path,
    .size = checkpoint_size,
    .open = checkpoint_open,
    .destroy = checkpoint_destroy,
};

static bool lay_out_whole(struct checkpoint *checkpoint, struct error *error)
{
    const struct manifest *manifest = &checkpoint->manifest;
    struct named_shard *whole = checkpoint->shards = calloc(1, sizeof *checkpoint->shards);
    if (!whole)
        return fail_memory(error);
    checkpoint->shard_count = 1;
    snprintf(whole->name, sizeof whole->name, "%s.safetensors", checkpoint->stem);
    return shard_create(&whole->shard, manifest->tensors, manifest->count, manifest->metadata,
                        error);
}

/* Where the shard that starts at a tensor ends. A tensor is never split. */
static size_t shard_end(const struct manifest *manifest, size_t first, uint64_t shard_bytes)
{
    uint64_t bytes = manifest->tensors[first].bytes;
    size_t end = first + 1;
    for (; end < manifest->count && bytes + manifest->tensors[end].bytes <= shard_bytes; end++)
        bytes += manifest->tensors[end].bytes;
    return end;
}

static size_t count_shards(const struct manifest *manifest, uint64_t shard_bytes)
{
    size_t total = 0;
    for (size_t first = 0; first < manifest->count; first = shard_end(manifest, first, shard_bytes))
        total++;
    return total;
}

static void name_shard(struct named_shard *named, const char *stem, size_t number, size_t total)
{
    snprintf(named->name, sizeof named->name, "%s-%05zu-of-%05zu.safetensors", stem, number, total);
}

bool checkpoint_has_file(const struct manifest *manifest, const char *name)
{
    if (manifest->shard_bytes == 0)
        return strcmp(name, "model.safetensors") == 0;
    if (strncmp(name, "model-", strlen("model-")) != 0)
        return strcmp(name, "model.safetensors.index.json") == 0;
    const size_t number = strtoul(name + strlen("model-"), NULL, 10);
    const size_t total = count_shards(manifest, manifest->shard_bytes);
    struct named_shard named;
    name_shard(&named, "model", number, total);
    return number >= 1 && number <= total && strcmp(name, named.name) == 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct named_shard *)left)->name,
                  ((const struct named_shard *)right)->name);
}

static bool lay_out_shards(struct checkpoint *checkpoint, uint64_t shard_bytes, struct error *error)
{
    const struct manifest *manifest = &checkpoint->manifest;
    const size_t total = count_shards(manifest, shard_bytes);
    if (manifest->metadata && strlen(manifest->metadata) * total > MAX_REPEATED_METADATA_BYTES)
        return fail_key(error, "metadata", "its bytes x the %zu shards may be at most %zu MiB",
                        total, MAX_REPEATED_METADATA_BYTES >> 20);
    if (!job_charge(total * sizeof *checkpoint->shards, error))
        return false;
    checkpoint->shards = calloc(total + 1, sizeof *checkpoint->shards);
    if (!checkpoint->shards)
        return fail_memory(error);
    for (size_t first = 0, end = 0; first < manifest->count; first = end) {
        struct named_shard *named = &checkpoint->shards[checkpoint->shard_count++];
        end = shard_end(manifest, first, shard_bytes);
        name_shard(named, checkpoint->stem, checkpoint->shard_count, total);
        if (!shard_create(&named->shard, manifest->tensors + first, end - first, manifest->metadata,
                          error))
            return false;
    }
    /* From the 100,000th on, their numbers are not in the order of their names. */
    qsort(checkpoint->shards, total, sizeof *checkpoint->shards, compare_names);
    return true;
}

struct index_row {
    const char *tensor, *file;
};

static int compare_rows(const void *left, const void *right)
{
    return strcmp(((const struct index_row *)left)->tensor,
                  ((const struct index_row *)right)->tensor);
}

/* Every tensor with its file, by name. */
static struct index_row *index_rows(const struct checkpoint *checkpoint)
{
    struct index_row *rows = calloc(checkpoint->manifest.count + 1, sizeof *rows);
    size_t count = 0;
    if (!rows)
        return NULL;
    for (size_t k = 0; k < checkpoint->shard_count; k++) {
        const struct named_shard *named = &checkpoint->shards[k];
        for (size_t t = 0; t < named->shard.count; t++)
            rows[count++] =
                (struct index_row){.tensor = named->shard.tensors[t].name, .file = named->name};
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    return rows;
}

/* Row by row, since a jansson object of them all would be several times as large. A row is charged
 * as soon as it is written. */
static bool write_rows(struct buffer *index, const struct index_row *rows, size_t count,
                       struct error *error)
{
    size_t charged = 0;
    for (size_t k = 0; k < count; k++) {
        if (!write_json_string(index->file, k == 0 ? "\n    " : ",\n    ", rows[k].tensor) ||
            !write_json_string(index->file, ": ", rows[k].file))
            return fail_memory(error);
        const size_t length = buffer_length(index);
        if (!job_poll(error) || !job_charge(length - charged, error))
            return false;
        charged = length;
    }
    return true;
}

static bool write_index(struct checkpoint *checkpoint, struct error *error)
{
    const size_t count = checkpoint->manifest.count;
    struct buffer index;
    if (!buffer_open(&index, error))
        return false;
    struct index_row *rows = index_rows(checkpoint);
    fprintf(index.file,
            "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n  \"weight_map\": {",
            checkpoint->manifest.bytes);
    const bool ok = rows ? write_rows(&index, rows, count, error) : fail_memory(error);
    fputs(count > 0 ? "\n  }\n}\n" : "}\n}\n", index.file);
    free(rows);
    if (!buffer_finish_if(&index, ok, error))
        return false;
    checkpoint->index = index.data;
    checkpoint->index_length = index.length;
    checkpoint->index_identity = xxh3_128(index.data, index.length);
    return true;
}

static size_t held_bytes(const struct checkpoint *checkpoint)
{
    size_t bytes = checkpoint->manifest.held_bytes + checkpoint->index_length +
                   checkpoint->shard_count * sizeof *checkpoint->shards;
    for (size_t k = 0; k < checkpoint->shard_count; k++)
        bytes += checkpoint->shards[k].shard.held_bytes;
    return bytes;
}

/* The index follows from the shards' names and headers. */
static struct hash128 identity_of(const struct checkpoint *checkpoint)
{
    struct hash128 identity = {0};
    for (size_t k = 0; k < checkpoint->shard_count; k++) {
        const struct named_shard *named = &checkpoint->shards[k];
        identity_mix(&identity, xxh3_128(named->name, strlen(named->name)));
        identity_mix(&identity, named->shard.identity);
    }
    return identity;
}

static bool lay_out(struct checkpoint *checkpoint, struct text stem, uint64_t shard_bytes,
                    struct error *error)
{
    if (stem.length > NAME_MAX)
        return fail(error, STATUS_INVALID, "a file's name may have at most %d bytes", NAME_MAX);
    memcpy(checkpoint->stem, stem.data, stem.length);
    if (shard_bytes == 0)
        return lay_out_whole(checkpoint, error);
    return lay_out_shards(checkpoint, shard_bytes, error) && write_index(checkpoint, error);
}

struct folder *checkpoint_folder(struct manifest *manifest, struct text stem, uint64_t shard_bytes,
                                 struct error *error)
{
    struct checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    if (!checkpoint) {
        manifest_free(manifest);
        fail_memory(error);
        return NULL;
    }
    checkpoint->manifest = *manifest;
    *manifest = (struct manifest){0};
    if (!lay_out(checkpoint, stem, shard_bytes, error)) {
        checkpoint_destroy(&checkpoint->folder);
        return NULL;
    }
    checkpoint->folder = (struct folder){
        .kind = &checkpoint_kind,
        .file_count = checkpoint->shard_count + (checkpoint->index ? 1 : 0),
        .held_bytes = held_bytes(checkpoint),
        .identity = identity_of(checkpoint),
        .is_checkpoint = true,
    };
    return &checkpoint->folder;
}
