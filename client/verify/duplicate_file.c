#include "client/verify/duplicate_file.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>

#define NEIGHBOURS ((uint64_t)4096)
/* For a folder in which each file may cost a seek of a tenth of a second. */
#define SLOW_NEIGHBOURS ((uint64_t)16)
#define SAMPLES 2
#define SAMPLE_BYTES 4096
/* A dataset's safetensors files all have the same header, which may fill the first sample. So the
 * second sample comes from as far in as is cheap for every generator. */
#define LATER_OFFSET ((uint64_t)256 << 10)
#define MAX_COMPARISONS 4

struct fingerprint {
    uint64_t size, hashes[SAMPLES];
};

struct entry {
    bool is_known;
    uint64_t number;
    size_t hashed; /* a sample is hashed only if the samples before it matched */
    struct fingerprint fingerprint;
};

struct duplicates {
    const struct folder *folder;
    struct engine *engine;
    pthread_mutex_t lock;
    struct entry entries[2 * NEIGHBOURS]; /* by the remainder of the file's number */
};

struct duplicates *duplicates_create(const struct folder *folder, struct engine *engine)
{
    struct duplicates *duplicates = calloc(1, sizeof *duplicates);
    if (!duplicates)
        return NULL;
    duplicates->folder = folder;
    duplicates->engine = engine;
    pthread_mutex_init(&duplicates->lock, NULL);
    return duplicates;
}

void duplicates_destroy(struct duplicates *duplicates)
{
    if (duplicates)
        pthread_mutex_destroy(&duplicates->lock);
    free(duplicates);
}

static size_t sample_length(uint64_t size)
{
    return min_u64(size, SAMPLE_BYTES);
}

static uint64_t sample_offset(uint64_t size, size_t sample)
{
    return sample == 0 ? 0 : min_u64(size - sample_length(size), LATER_OFFSET);
}

static bool fingerprint_of_stored(const struct disk_file *disk, uint64_t size,
                                  struct fingerprint *fingerprint)
{
    uint8_t bytes[SAMPLE_BYTES];
    const size_t length = sample_length(size);
    fingerprint->size = size;
    for (size_t k = 0; k < SAMPLES; k++) {
        if (disk_file_read(disk, bytes, length, sample_offset(size, k)) != (ssize_t)length)
            return false;
        fingerprint->hashes[k] = xxh3_64(bytes, length);
    }
    return true;
}

static bool hash_next_sample(const struct duplicates *duplicates, struct entry *entry)
{
    alignas(64) uint8_t bytes[SAMPLE_BYTES];
    struct error ignored;
    const uint64_t offset = sample_offset(entry->fingerprint.size, entry->hashed);
    const size_t length = sample_length(entry->fingerprint.size);
    struct file *file =
        folder_open(duplicates->folder, entry->number, duplicates->engine, &ignored);
    const bool ok = file && file->seekable && file_prepare(file, offset, length, &ignored) &&
                    file_read_at(file, offset, length, bytes, &ignored);
    file_close(file);
    if (ok)
        entry->fingerprint.hashes[entry->hashed++] = xxh3_64(bytes, length);
    return ok;
}

/* Called with the lock held. */
static bool has_fingerprint(struct duplicates *duplicates, uint64_t number,
                            const struct fingerprint *fingerprint)
{
    struct entry *entry = &duplicates->entries[number % COUNT_OF(duplicates->entries)];
    if (!entry->is_known || entry->number != number) {
        struct folder_entry file;
        struct error ignored;
        if (!folder_stat(duplicates->folder, number, &file, &ignored))
            return false;
        *entry = (struct entry){.is_known = true, .number = number, .fingerprint.size = file.size};
    }
    if (entry->fingerprint.size != fingerprint->size)
        return false;
    for (size_t k = 0; k < SAMPLES; k++) {
        if (k == entry->hashed && !hash_next_sample(duplicates, entry))
            return false;
        if (entry->fingerprint.hashes[k] != fingerprint->hashes[k])
            return false;
    }
    return true;
}

static size_t find_candidates(struct duplicates *duplicates, const struct fingerprint *fingerprint,
                              const char *path, uint64_t candidates[MAX_COMPARISONS])
{
    const struct folder *folder = duplicates->folder;
    uint64_t own = 0;
    struct error ignored;
    /* Skip the search if the samples match this file's own. */
    if (folder_find(folder, text_of(path), &own, &ignored) &&
        has_fingerprint(duplicates, own, fingerprint))
        return 0;
    const uint64_t neighbours = folder->starts_slowly ? SLOW_NEIGHBOURS : NEIGHBOURS;
    const uint64_t centred = own - min_u64(own, neighbours / 2);
    const uint64_t end = min_u64(folder->file_count, centred + neighbours);
    size_t count = 0;
    for (uint64_t number = end - min_u64(end, neighbours); number < end; number++)
        if (count < MAX_COMPARISONS && has_fingerprint(duplicates, number, fingerprint))
            candidates[count++] = number;
    return count;
}

bool duplicates_find(struct duplicates *duplicates, const struct disk_file *disk, uint64_t size,
                     const char *path, struct file_path *original)
{
    struct fingerprint fingerprint;
    uint64_t candidates[MAX_COMPARISONS];
    if (size == 0 || !fingerprint_of_stored(disk, size, &fingerprint))
        return false;
    pthread_mutex_lock(&duplicates->lock);
    const size_t count = find_candidates(duplicates, &fingerprint, path, candidates);
    pthread_mutex_unlock(&duplicates->lock);
    for (size_t k = 0; k < count; k++) {
        const struct producer candidate = {
            .folder = duplicates->folder, .number = candidates[k], .engine = duplicates->engine};
        bool is_equal = false;
        struct error ignored;
        if (disk_file_starts_with(disk, &candidate, size, &is_equal, &ignored) && is_equal) {
            *original = folder_path(duplicates->folder, candidates[k]);
            return true;
        }
    }
    return false;
}
