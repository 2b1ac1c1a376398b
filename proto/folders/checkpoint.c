#include "proto/folders/checkpoint.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/format.h"
#include "proto/formats/tensor_file.h"
#include "proto/wire/json_build.h"

/* Each header has the metadata again. */
#define MAX_REPEATED_METADATA_BYTES ((size_t)256 << 20)

/* A safetensors file with consecutive tensors of the manifest, or with all of them. Its files are
 * all opened on one engine. */
struct shard {
    const char *name;
    const struct manifest_tensor *tensors;
    const struct array_layout *arrays;
    struct hash128 identity; /* without what depends on devices */
    /* The identity with that added. A device that matters is always picked alike, so threads that
     * race to set these write the same. */
    _Atomic uint64_t full_low, full_high;
    atomic_bool has_full_identity;
};

struct checkpoint {
    struct folder folder;
    struct manifest manifest;
    char stem[NAME_MAX + 1];
    size_t shard_count;
    struct shard *shards; /* by name */
    struct text index;    /* its data is NULL if the checkpoint is one file */
    struct hash128 index_identity;
};

/* A shard's file */

struct shard_file {
    struct file file;
    const struct shard *shard;
    struct engine *engine;
};

static struct segment shard_segment_at(const struct file *file, const struct segment_query *query)
{
    return array_segment_at(&((const struct shard_file *)file)->shard->arrays->layout, query);
}

static struct tensor *shard_open_tensor(const struct file *file, size_t number, struct error *error)
{
    const struct shard_file *own = (const struct shard_file *)file;
    return manifest_open(&own->shard->tensors[number], own->engine, error);
}

static struct stored_tensor shard_describe(const struct file *file, size_t number)
{
    return manifest_declared(&((const struct shard_file *)file)->shard->tensors[number]);
}

/* Fails if a tensor's device is absent. */
static bool find_full_identity(struct shard *shard, struct engine *engine, struct error *error)
{
    struct hash128 identity = shard->identity;
    for (size_t k = 0; k < shard->arrays->count; k++) {
        if (!shard->tensors[k].needs_device)
            continue;
        struct tensor *tensor =
            job_poll(error) ? manifest_open(&shard->tensors[k], engine, error) : NULL;
        if (!tensor)
            return false;
        identity_mix(&identity, tensor_identity("", tensor));
        tensor_close(tensor);
    }
    shard->full_low = identity.low;
    shard->full_high = identity.high;
    shard->has_full_identity = true;
    return true;
}

static struct file *shard_open(struct shard *shard, struct engine *engine, struct error *error)
{
    static const struct file_kind kind = {
        .segment_at = shard_segment_at,
        .open_tensor = shard_open_tensor,
        .describe = shard_describe,
    };
    if (!shard->has_full_identity && !find_full_identity(shard, engine, error))
        return NULL;
    struct shard_file *own = file_create(&kind, sizeof *own, error);
    if (!own)
        return NULL;
    own->shard = shard;
    own->engine = engine;
    own->file.size = shard->arrays->layout.size;
    own->file.media_type = safetensors_format.info->media_type;
    own->file.identity = (struct hash128){.low = shard->full_low, .high = shard->full_high};
    return &own->file;
}

/* The folder */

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
    *size = number < checkpoint->shard_count ? checkpoint->shards[number].arrays->layout.size
                                             : checkpoint->index.length;
    return true;
}

static struct file *checkpoint_open(const struct folder *folder, uint64_t number,
                                    struct engine *engine, struct error *error)
{
    const struct checkpoint *checkpoint = (const struct checkpoint *)folder;
    if (number < checkpoint->shard_count)
        return shard_open(&checkpoint->shards[number], engine, error);
    return borrowed_file("application/json", checkpoint->index, checkpoint->index_identity, error);
}

static void checkpoint_close(struct folder *folder)
{
    manifest_free(&((struct checkpoint *)folder)->manifest);
}

static const struct folder_kind checkpoint_kind = {
    .path = checkpoint_path,
    .size = checkpoint_size,
    .open = checkpoint_open,
    .close = checkpoint_close,
};

const struct manifest *checkpoint_manifest(const struct folder *folder)
{
    assert(folder->kind == &checkpoint_kind);
    return &((const struct checkpoint *)folder)->manifest;
}

/* Shards */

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

/* A total of 0 stands for a checkpoint that is one file. */
static struct file_path shard_name(const char *stem, size_t number, size_t total)
{
    struct file_path name;
    if (total == 0)
        snprintf(name.text, sizeof name.text, "%s.safetensors", stem);
    else
        snprintf(name.text, sizeof name.text, "%s-%05zu-of-%05zu.safetensors", stem, number, total);
    return name;
}

bool checkpoint_has_file(const struct manifest *manifest, const char *name)
{
    if (manifest->shard_bytes == 0)
        return strcmp(name, "model.safetensors") == 0;
    if (strncmp(name, "model-", strlen("model-")) != 0)
        return strcmp(name, "model.safetensors.index.json") == 0;
    const size_t number = strtoul(name + strlen("model-"), NULL, 10);
    const size_t total = count_shards(manifest, manifest->shard_bytes);
    return number >= 1 && number <= total &&
           strcmp(name, shard_name("model", number, total).text) == 0;
}

static struct stored_tensor describe_tensor(const void *tensors, size_t number)
{
    return manifest_declared((const struct manifest_tensor *)tensors + number);
}

static bool add_shard(struct checkpoint *checkpoint, size_t first, size_t end, size_t total,
                      struct error *error)
{
    struct arena *arena = &checkpoint->folder.arena;
    struct shard *shard = &checkpoint->shards[checkpoint->shard_count++];
    const struct file_path name = shard_name(checkpoint->stem, checkpoint->shard_count, total);
    shard->tensors = first < end ? &checkpoint->manifest.tensors[first] : NULL;
    const struct file_contents contents = {
        .count = end - first,
        .describe = describe_tensor,
        .context = shard->tensors,
        .metadata = checkpoint->manifest.metadata,
    };
    shard->name = arena_copy(arena, name.text, strlen(name.text), error);
    if (shard->name)
        shard->arrays = array_lay_out(&safetensors_format, &contents, arena, error);
    if (!shard->arrays)
        return false;
    for (size_t k = first; k < end; k++) {
        identity_mix_string(&shard->identity, checkpoint->manifest.tensors[k].query);
        if (checkpoint->manifest.tensors[k].is_transposed)
            identity_mix_string(&shard->identity, "transposed");
    }
    const struct span header = shard->arrays->header;
    identity_mix(&shard->identity, xxh3_128(header.data, header.length));
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct shard *)left)->name, ((const struct shard *)right)->name);
}

static bool add_shards(struct checkpoint *checkpoint, uint64_t shard_bytes, struct error *error)
{
    const struct manifest *manifest = &checkpoint->manifest;
    const size_t total = shard_bytes > 0 ? count_shards(manifest, shard_bytes) : 1;
    if (manifest->metadata && strlen(manifest->metadata) * total > MAX_REPEATED_METADATA_BYTES)
        return fail_key(error, "metadata", "its bytes x the %zu shards may be at most %zu MiB",
                        total, MAX_REPEATED_METADATA_BYTES >> 20);
    checkpoint->shards =
        arena_alloc(&checkpoint->folder.arena, total * sizeof(struct shard), error);
    if (!checkpoint->shards)
        return false;
    if (shard_bytes == 0)
        return add_shard(checkpoint, 0, manifest->count, 0, error);
    for (size_t first = 0, end = 0; first < manifest->count; first = end) {
        end = shard_end(manifest, first, shard_bytes);
        if (!add_shard(checkpoint, first, end, total, error))
            return false;
    }
    /* From the 100,000th shard on, the numbers are not in the order of the names. */
    qsort(checkpoint->shards, total, sizeof *checkpoint->shards, compare_names);
    return true;
}

/* The index */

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
        const struct shard *shard = &checkpoint->shards[k];
        for (size_t t = 0; t < shard->arrays->count; t++)
            rows[count++] =
                (struct index_row){.tensor = shard->tensors[t].name, .file = shard->name};
    }
    qsort(rows, count, sizeof *rows, compare_rows);
    return rows;
}

/* Row by row, since a jansson object of them all would be several times as large. Each row is
 * charged as it is written, until the arena takes the text. */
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
    job_refund(charged);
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
    if (!buffer_finish_if(&index, ok, error) ||
        !arena_adopt(&checkpoint->folder.arena, index.data, index.length, error))
        return false;
    checkpoint->index = (struct text){index.data, index.length};
    checkpoint->index_identity = xxh3_128(index.data, index.length);
    return true;
}

static bool lay_out(struct checkpoint *checkpoint, struct text stem, uint64_t shard_bytes,
                    struct error *error)
{
    if (stem.length > NAME_MAX)
        return fail(error, STATUS_INVALID, "a file's name may have at most %d bytes", NAME_MAX);
    memcpy(checkpoint->stem, stem.data, stem.length);
    return add_shards(checkpoint, shard_bytes, error) &&
           (shard_bytes == 0 || write_index(checkpoint, error));
}

struct folder *checkpoint_folder(struct manifest *manifest, struct text stem, uint64_t shard_bytes,
                                 struct error *error)
{
    struct checkpoint *checkpoint = folder_create(&checkpoint_kind, sizeof *checkpoint, error);
    if (!checkpoint) {
        manifest_free(manifest);
        return NULL;
    }
    struct folder *folder = &checkpoint->folder;
    checkpoint->manifest = *manifest;
    *manifest = (struct manifest){0};
    if (!lay_out(checkpoint, stem, shard_bytes, error)) {
        folder_destroy(folder);
        return NULL;
    }
    folder->file_count = checkpoint->shard_count + (checkpoint->index.data ? 1 : 0);
    folder->held_bytes = checkpoint->manifest.held_bytes + folder->arena.held_bytes;
    folder->is_checkpoint = true;
    /* The index follows from the shards' names and headers. */
    for (size_t k = 0; k < checkpoint->shard_count; k++) {
        identity_mix_string(&folder->identity, checkpoint->shards[k].name);
        identity_mix(&folder->identity, checkpoint->shards[k].identity);
    }
    return folder;
}
