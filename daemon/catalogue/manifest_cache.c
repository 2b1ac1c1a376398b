#include "daemon/catalogue/manifest_cache.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "kernels/base/clock.h"
#include "kernels/base/job.h"

#define MAX_ENTRIES 512 /* unless more are in use. A name and its text are one entry each */
#define WAIT_S 0.02     /* between two checks that a waiting request is still wanted */

struct cache_entry {
    struct hash128 key;
    atomic_bool is_loaded; /* the next three are set, and never change again */
    struct folder *folder; /* NULL if the load failed */
    struct error error;
    struct stat_snapshot snapshot;
    struct cache_entry *borrowed; /* held while this entry lives; may be NULL */
    size_t reserved_bytes;
    size_t users;
    double used_at;
    bool is_listed; /* if not, its last user frees it */
    TAILQ_ENTRY(cache_entry) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t load_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(lru, cache_entry) lru = TAILQ_HEAD_INITIALIZER(lru); /* the newest first */
static atomic_size_t entry_count, total_bytes;

/* Needs the lock. */
static void unlist(struct cache_entry *entry)
{
    if (entry->is_listed)
        TAILQ_REMOVE(&lru, entry, link);
    entry->is_listed = false;
}

static void release(struct cache_entry *entry, bool is_stale);

/* A stale entry's replacement may borrow the same entry, so only an eviction unlists that too. */
/* NOLINTNEXTLINE(misc-no-recursion): a borrowed entry borrows nothing */
static void destroy(struct cache_entry *entry, bool is_evicted)
{
    folder_destroy(entry->folder);
    if (entry->borrowed)
        release(entry->borrowed, is_evicted);
    stat_snapshot_free(&entry->snapshot);
    total_bytes -= entry->reserved_bytes;
    entry_count--;
    free(entry);
}

/* Frees the oldest entry that has no users, unless it was used after `used_by`. */
static bool evict(double used_by)
{
    pthread_mutex_lock(&lock);
    struct cache_entry *oldest = TAILQ_LAST(&lru, lru);
    while (oldest && oldest->users > 0)
        oldest = TAILQ_PREV(oldest, lru, link);
    const bool is_due = oldest && oldest->used_at <= used_by;
    if (is_due)
        unlist(oldest);
    pthread_mutex_unlock(&lock);
    if (is_due)
        destroy(oldest, true);
    return is_due;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void release(struct cache_entry *entry, bool is_stale)
{
    pthread_mutex_lock(&lock);
    const bool stays = entry->is_listed && !is_stale;
    unlist(entry);
    if (stays) {
        TAILQ_INSERT_HEAD(&lru, entry, link);
        entry->is_listed = true;
        entry->used_at = seconds_now();
    }
    const bool is_last_user = --entry->users == 0;
    pthread_mutex_unlock(&lock);
    if (is_last_user && !stays)
        destroy(entry, false);
}

static bool try_reserve(size_t bytes)
{
    pthread_mutex_lock(&lock);
    const bool fits = total_bytes + bytes <= MAX_CACHED_MANIFEST_BYTES;
    if (fits)
        total_bytes += bytes;
    pthread_mutex_unlock(&lock);
    return fits;
}

/* Moves the memory of a loaded entry from the job's account to the cache's. */
static bool reserve(struct cache_entry *entry, struct error *error)
{
    const size_t bytes = entry->folder->held_bytes + entry->snapshot.held_bytes;
    if (bytes > MAX_CACHED_MANIFEST_BYTES)
        return fail(error, STATUS_TOO_LARGE, "the manifest needs more than %zu MiB once resolved",
                    MAX_CACHED_MANIFEST_BYTES >> 20);
    while (entry_count > MAX_ENTRIES && evict(INFINITY)) {
    }
    while (!try_reserve(bytes))
        if (!evict(INFINITY))
            return fail(error, STATUS_BUSY, "too many large manifests are being read");
    entry->reserved_bytes = bytes;
    job_refund(entry->folder->held_bytes);
    return true;
}

static void load(struct cache_entry *entry, const struct loader *loader)
{
    entry->folder =
        loader->load(loader->context, &entry->snapshot, &entry->borrowed, &entry->error);
    if (entry->folder && !reserve(entry, &entry->error)) {
        folder_destroy(entry->folder);
        entry->folder = NULL;
    }
    pthread_mutex_lock(&lock);
    if (!entry->folder)
        unlist(entry);
    entry->is_loaded = true;
    pthread_cond_broadcast(&load_ended);
    pthread_mutex_unlock(&lock);
}

static bool await_load(struct cache_entry *entry, struct error *error)
{
    while (!entry->is_loaded) {
        job_pause();
        if (!job_is_wanted(error))
            return false;
        const struct timespec until = realtime_after(WAIT_S);
        pthread_mutex_lock(&lock);
        if (!entry->is_loaded)
            pthread_cond_timedwait(&load_ended, &lock, &until);
        pthread_mutex_unlock(&lock);
    }
    return true;
}

/* The key's entry with one more user, or NULL without memory. The caller must load a new entry. */
static struct cache_entry *find_or_add(struct hash128 key, bool *is_new)
{
    pthread_mutex_lock(&lock);
    struct cache_entry *entry = TAILQ_FIRST(&lru);
    while (entry && !hash128_equal(entry->key, key))
        entry = TAILQ_NEXT(entry, link);
    *is_new = !entry;
    if (*is_new && (entry = calloc(1, sizeof *entry))) {
        entry->key = key;
        entry->is_listed = true;
        TAILQ_INSERT_HEAD(&lru, entry, link);
        entry_count++;
    }
    if (entry)
        entry->users++;
    pthread_mutex_unlock(&lock);
    return entry;
}

/* Whether another request's load answers this request too. A load that began before this request
 * (`may_be_old`) can have missed an edit. A failure counts only if the manifest caused it, and not
 * a client that left or a lack of memory. */
static bool is_reusable(const struct cache_entry *entry, bool may_be_old)
{
    if (entry->folder)
        return !may_be_old || stat_snapshot_is_current(&entry->snapshot);
    const enum status status = entry->error.status;
    return !may_be_old &&
           (status == STATUS_INVALID || status == STATUS_TOO_LARGE || status == STATUS_NOT_FOUND);
}

const struct folder *manifest_cache_acquire(const struct loader *loader, struct cache_entry **held,
                                            struct error *error)
{
    *held = NULL;
    /* Only the first entry found can be older than this call. Later ones are taken as they are, so
     * a folder that keeps changing costs a request at most one more load. */
    for (bool may_be_old = true;; may_be_old = false) {
        bool is_new = false;
        struct cache_entry *entry = find_or_add(loader->key, &is_new);
        if (!entry) {
            fail_memory(error);
            return NULL;
        }
        if (is_new)
            load(entry, loader);
        if (!await_load(entry, error)) {
            release(entry, false);
            return NULL;
        }
        if (!is_new && !is_reusable(entry, may_be_old)) {
            release(entry, true);
        } else if (entry->folder) {
            *held = entry;
            return entry->folder;
        } else {
            *error = entry->error;
            release(entry, true);
            return NULL;
        }
    }
}

void manifest_cache_release(struct cache_entry *entry)
{
    if (entry)
        release(entry, false);
}

void manifest_cache_expire(double idle_seconds)
{
    while (evict(seconds_now() - idle_seconds)) {
    }
}
