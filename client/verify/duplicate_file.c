#include "client/verify/duplicate_file.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEIGHBOURS ((uint64_t)4096)
#define SLOW_NEIGHBOURS ((uint64_t)16) /* where each may cost a seek of a tenth of a second */
#define SAMPLES 2
#define SAMPLE_BYTES 4096
/* A dataset's safetensors files have one header, and a long one fills the first sample. So the
 * second comes from as far in as is cheap for every generator. */
#define LATER_OFFSET ((uint64_t)256 << 10)
#define MAX_COMPARISONS 4

struct fingerprint {
    uint64_t size, hashes[SAMPLES];
};

struct entry {
    bool is_known;
    uint64_t number;
    size_t hashed; /* samples so far: each is made only if all before it matched */
    struct fingerprint fingerprint;
};

struct lookalikes {
    const struct folder *folder;
    struct engine *engine;
    pthread_mutex_t lock;
    struct entry entries[2 * NEIGHBOURS]; /* by the remainder of the file's number */
};

struct lookalikes *lookalikes_create(const struct folder *folder, struct engine *engine)
{
    struct lookalikes *lookalikes = calloc(1, sizeof *lookalikes);
    if (!lookalikes)
        return NULL;
    lookalikes->folder = folder;
    lookalikes->engine = engine;
    pthread_mutex_init(&lookalikes->lock, NULL);
    return lookalikes;
}

void lookalikes_destroy(struct lookalikes *lookalikes)
{
    if (lookalikes)
        pthread_mutex_destroy(&lookalikes->lock);
    free(lookalikes);
}

static size_t sample_length(uint64_t size)
{
    return min_u64(size, SAMPLE_BYTES);
}

static uint64_t sample_offset(uint64_t size, size_t sample)
{
    return sample == 0 ? 0 : min_u64(size - sample_length(size), LATER_OFFSET);
}

static bool fingerprint_of_stored(int fd, uint64_t size, struct fingerprint *fingerprint)
{
    uint8_t bytes[SAMPLE_BYTES];
    const size_t length = sample_length(size);
    fingerprint->size = size;
    for (size_t k = 0; k < SAMPLES; k++) {
        if (pread(fd, bytes, length, (off_t)sample_offset(size, k)) != (ssize_t)length)
            return false;
        fingerprint->hashes[k] = xxh3_64(bytes, length);
    }
    return true;
}

static bool hash_next_sample(const struct lookalikes *lookalikes, struct entry *entry)
{
    alignas(64) uint8_t bytes[SAMPLE_BYTES];
    struct error ignored;
    const uint64_t offset = sample_offset(entry->fingerprint.size, entry->hashed);
    const size_t length = sample_length(entry->fingerprint.size);
    struct file *file =
        folder_open(lookalikes->folder, entry->number, lookalikes->engine, &ignored);
    const bool ok = file && file->seekable && file_prepare(file, offset, length, &ignored) &&
                    file_read_at(file, offset, length, bytes, &ignored);
    file_close(file);
    if (ok)
        entry->fingerprint.hashes[entry->hashed++] = xxh3_64(bytes, length);
    return ok;
}

/* Called with the lock held. */
static bool has_fingerprint(struct lookalikes *lookalikes, uint64_t number,
                            const struct fingerprint *fingerprint)
{
    struct entry *entry = &lookalikes->entries[number % COUNT_OF(lookalikes->entries)];
    if (!entry->is_known || entry->number != number) {
        struct folder_entry file;
        struct error ignored;
        if (!folder_stat(lookalikes->folder, number, &file, &ignored))
            return false;
        *entry = (struct entry){.is_known = true, .number = number, .fingerprint.size = file.size};
    }
    if (entry->fingerprint.size != fingerprint->size)
        return false;
    for (size_t k = 0; k < SAMPLES; k++) {
        if (k == entry->hashed && !hash_next_sample(lookalikes, entry))
            return false;
        if (entry->fingerprint.hashes[k] != fingerprint->hashes[k])
            return false;
    }
    return true;
}

static bool is_copy_of(const struct lookalikes *lookalikes, int fd, uint64_t number)
{
    alignas(64) uint8_t expected[64 << 10], found[sizeof expected];
    struct error ignored;
    struct file *file = folder_open(lookalikes->folder, number, lookalikes->engine, &ignored);
    bool is_equal = file != NULL;
    for (uint64_t offset = 0; is_equal && offset < file->size; offset += sizeof found) {
        const size_t length = min_u64(file->size - offset, sizeof found);
        is_equal = pread(fd, found, length, (off_t)offset) == (ssize_t)length &&
                   file_read_at(file, offset, length, expected, &ignored) &&
                   memcmp(expected, found, length) == 0;
    }
    file_close(file);
    return is_equal;
}

static size_t find_candidates(struct lookalikes *lookalikes, const struct fingerprint *fingerprint,
                              const char *path, uint64_t candidates[MAX_COMPARISONS])
{
    const struct folder *folder = lookalikes->folder;
    uint64_t own = 0;
    struct error ignored;
    /* If it begins as it should, it is no other file, and a flipped bit costs no search. */
    if (folder_find(folder, text_of(path), &own, &ignored) &&
        has_fingerprint(lookalikes, own, fingerprint))
        return 0;
    const uint64_t neighbours = folder->starts_slowly ? SLOW_NEIGHBOURS : NEIGHBOURS;
    const uint64_t centred = own - min_u64(own, neighbours / 2);
    const uint64_t end = min_u64(folder->file_count, centred + neighbours);
    size_t count = 0;
    for (uint64_t number = end - min_u64(end, neighbours); number < end; number++)
        if (count < MAX_COMPARISONS && has_fingerprint(lookalikes, number, fingerprint))
            candidates[count++] = number;
    return count;
}

bool lookalikes_find(struct lookalikes *lookalikes, int fd, uint64_t size, const char *path,
                     struct file_path *original)
{
    struct fingerprint fingerprint;
    uint64_t candidates[MAX_COMPARISONS];
    if (size == 0 || !fingerprint_of_stored(fd, size, &fingerprint))
        return false;
    pthread_mutex_lock(&lookalikes->lock);
    const size_t count = find_candidates(lookalikes, &fingerprint, path, candidates);
    pthread_mutex_unlock(&lookalikes->lock);
    for (size_t k = 0; k < count; k++) {
        if (is_copy_of(lookalikes, fd, candidates[k])) {
            *original = lookalikes->folder->kind->path(lookalikes->folder, candidates[k]);
            return true;
        }
    }
    return false;
}
