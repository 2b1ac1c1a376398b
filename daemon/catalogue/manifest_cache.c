#include "daemon/catalogue/manifest_cache.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "kernels/base/clock.h"
#include "kernels/base/job.h"
#include "proto/folders/recipe/recipe.h"

#define MAX_IDLE_ENTRIES 256
#define BUCKET_COUNT 256
#define WAIT_NS 20000000 /* between two looks at whether a waiting request is still wanted */

enum entry_state {
    ENTRY_PENDING,
    ENTRY_READY,
    ENTRY_FAILED,
};

/* An entry for a text has a folder. One for a name has a reading, and so is a user of the entry for
 * its text. */
struct cached_manifest {
    struct hash128 key;
    enum entry_state state;
    bool is_forgotten; /* it is in no bucket, and its last user frees it */
    struct error error;
    struct folder *folder;
    struct cached_reading reading;
    size_t reserved_bytes;
    size_t users;
    double used_at;
    LIST_ENTRY(cached_manifest) in_bucket;
    TAILQ_ENTRY(cached_manifest) in_idle; /* while it has no users */
};

/* How to make an entry: from the text if there is no reader. */
struct source {
    struct hash128 key;
    enum checkpoint_form form;
    struct text text;
    folder_reader *read_folder;
    const void *context;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, cached_manifest) buckets[BUCKET_COUNT];
static TAILQ_HEAD(, cached_manifest) idle = TAILQ_HEAD_INITIALIZER(idle); /* oldest first */
static size_t idle_count, total_bytes;

/* The next three need the lock. */

static void forget(struct cached_manifest *entry)
{
    if (!entry->is_forgotten)
        LIST_REMOVE(entry, in_bucket);
    entry->is_forgotten = true;
}

static void leave_idle(struct cached_manifest *entry)
{
    TAILQ_REMOVE(&idle, entry, in_idle);
    idle_count--;
}

/* A text whose name has been evicted is as old as that was, unless it has been used since. */
static void drop_user(struct cached_manifest *entry, double used_at, bool was_evicted)
{
    const bool is_oldest = was_evicted && entry->used_at <= used_at;
    if (used_at > entry->used_at)
        entry->used_at = used_at;
    if (--entry->users > 0 || entry->is_forgotten)
        return;
    if (is_oldest)
        TAILQ_INSERT_HEAD(&idle, entry, in_idle);
    else
        TAILQ_INSERT_TAIL(&idle, entry, in_idle);
    idle_count++;
}

/* It is forgotten, and has no users. */
static void destroy(struct cached_manifest *entry, bool was_evicted)
{
    folder_destroy(entry->folder);
    folder_destroy(entry->reading.recipe);
    stat_snapshot_free(&entry->reading.watch);
    pthread_mutex_lock(&lock);
    total_bytes -= entry->reserved_bytes;
    if (entry->reading.manifest) /* which is never forgotten while it has users */
        drop_user(entry->reading.manifest, entry->used_at, was_evicted);
    pthread_mutex_unlock(&lock);
    free(entry);
}

/* Frees the idle entry that was used longest ago, if that was by `before` and more than `spared`
 * are idle. */
static bool evict(double before, size_t spared)
{
    pthread_mutex_lock(&lock);
    struct cached_manifest *oldest = TAILQ_FIRST(&idle);
    const bool is_due = idle_count > spared && oldest->used_at <= before;
    if (is_due) {
        leave_idle(oldest);
        forget(oldest);
    }
    pthread_mutex_unlock(&lock);
    if (is_due)
        destroy(oldest, true);
    return is_due;
}

static void release(struct cached_manifest *entry)
{
    const double now = seconds_now();
    pthread_mutex_lock(&lock);
    drop_user(entry, now, false);
    const bool is_over = entry->users == 0 && entry->is_forgotten;
    const bool is_crowded = idle_count > MAX_IDLE_ENTRIES;
    pthread_mutex_unlock(&lock);
    if (is_over)
        destroy(entry, false);
    while ((is_over || is_crowded) && evict(seconds_now(), MAX_IDLE_ENTRIES)) {
    }
}

static bool reserve(size_t bytes)
{
    pthread_mutex_lock(&lock);
    const bool fits = total_bytes + bytes <= MAX_CACHED_MANIFEST_BYTES;
    if (fits)
        total_bytes += bytes;
    pthread_mutex_unlock(&lock);
    return fits;
}

static bool make_room(struct cached_manifest *entry, size_t bytes, struct error *error)
{
    if (bytes > MAX_CACHED_MANIFEST_BYTES)
        return fail(error, STATUS_TOO_LARGE, "the manifest needs more than %zu MiB once resolved",
                    MAX_CACHED_MANIFEST_BYTES >> 20);
    while (!reserve(bytes))
        if (!evict(seconds_now(), 0))
            return fail(error, STATUS_BUSY, "too many large manifests are being read");
    entry->reserved_bytes = bytes;
    return true;
}

/* Sets the entry's folder or its reading. */
static bool fill(struct cached_manifest *entry, const struct source *source, struct error *error)
{
    const struct folder *made = NULL;
    if (source->read_folder) {
        if (!source->read_folder(&entry->reading, source->context, error))
            return false;
        made = entry->reading.recipe;
    } else {
        made = entry->folder = source->form == AS_SINGLE_FILE
                                   ? manifest_single_file(source->text, error)
                                   : manifest_folder(source->text, NULL, error);
        if (!made)
            return false;
    }
    const size_t charged = made->held_bytes;
    if (!make_room(entry, charged + entry->reading.watch.held_bytes, error))
        return false;
    job_refund(charged); /* it is the cache's now */
    return true;
}

/* The entry for a key, with one more user; or NULL. If it is new, the caller must settle it. */
static struct cached_manifest *join(struct hash128 key, bool *is_new, bool *is_settled)
{
    const size_t bucket = key.low % BUCKET_COUNT;
    pthread_mutex_lock(&lock);
    struct cached_manifest *entry = LIST_FIRST(&buckets[bucket]);
    while (entry && !hash128_equal(entry->key, key))
        entry = LIST_NEXT(entry, in_bucket);
    *is_new = !entry;
    *is_settled = entry && entry->state != ENTRY_PENDING;
    if (*is_new) {
        entry = calloc(1, sizeof *entry);
        if (entry) {
            entry->key = key;
            LIST_INSERT_HEAD(&buckets[bucket], entry, in_bucket);
        }
    } else if (entry->users == 0) {
        leave_idle(entry);
    }
    if (entry)
        entry->users++;
    pthread_mutex_unlock(&lock);
    return entry;
}

static void settle(struct cached_manifest *entry, bool ok, const struct error *error)
{
    pthread_mutex_lock(&lock);
    entry->state = ok ? ENTRY_READY : ENTRY_FAILED;
    if (!ok) {
        entry->error = *error;
        forget(entry);
    }
    pthread_cond_broadcast(&settled);
    pthread_mutex_unlock(&lock);
}

/* After a short wait. */
static bool is_still_pending(const struct cached_manifest *entry)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + WAIT_NS) % 1000000000;
    pthread_mutex_lock(&lock);
    if (entry->state == ENTRY_PENDING)
        pthread_cond_timedwait(&settled, &lock, &until);
    const bool pending = entry->state == ENTRY_PENDING;
    pthread_mutex_unlock(&lock);
    return pending;
}

static bool await(const struct cached_manifest *entry, struct error *error)
{
    job_pause();
    while (is_still_pending(entry))
        if (!job_is_wanted(error))
            return false;
    return true;
}

/* The source's entry, ready or failed; or NULL. */
static struct cached_manifest *join_settled(const struct source *source, bool *is_new,
                                            struct error *error)
{
    bool is_settled = false;
    struct cached_manifest *entry = join(source->key, is_new, &is_settled);
    if (!entry) {
        fail_memory(error);
        return NULL;
    }
    if (*is_new) {
        settle(entry, fill(entry, source, error), error);
    } else if (!is_settled && !await(entry, error)) {
        release(entry);
        return NULL;
    }
    return entry;
}

/* If the one who made an entry has left or found no room, another takes over. */
static bool is_fault_of_manifest(const struct error *error)
{
    return error->status == STATUS_INVALID || error->status == STATUS_TOO_LARGE ||
           error->status == STATUS_NOT_FOUND;
}

static struct cached_manifest *acquire(const struct source *source, struct error *error)
{
    /* Only the first entry that we meet can have been read before we came. So those who wait for a
     * folder that keeps changing share its next reading. */
    for (bool may_be_old = source->read_folder != NULL;; may_be_old = false) {
        bool is_new = false;
        struct cached_manifest *entry = join_settled(source, &is_new, error);
        if (!entry)
            return NULL;
        if (entry->state == ENTRY_FAILED) {
            *error = entry->error;
            release(entry);
            if (is_new || (!may_be_old && is_fault_of_manifest(error)))
                return NULL;
            continue;
        }
        if (is_new || !may_be_old || stat_snapshot_is_current(&entry->reading.watch))
            return entry;
        pthread_mutex_lock(&lock);
        forget(entry);
        pthread_mutex_unlock(&lock);
        release(entry);
    }
}

/* No choice of a text gives it the key of a name, or of itself in the other form. */
static struct hash128 key_of(struct text text, bool is_name, enum checkpoint_form form)
{
    struct hash128 key = {.high = is_name, .low = form};
    identity_mix(&key, xxh3_128(text.data, text.length));
    return key;
}

struct cached_manifest *manifest_cache_acquire(struct text manifest, enum checkpoint_form form,
                                               struct error *error)
{
    if (!job_poll(error))
        return NULL;
    const struct source source = {
        .key = key_of(manifest, false, form),
        .form = form,
        .text = manifest,
    };
    return acquire(&source, error);
}

struct cached_manifest *manifest_cache_acquire_named(struct text name, enum checkpoint_form form,
                                                     folder_reader *read_folder,
                                                     const void *context, struct error *error)
{
    const struct source source = {
        .key = key_of(name, true, form),
        .read_folder = read_folder,
        .context = context,
    };
    return acquire(&source, error);
}

const struct folder *cached_folder(const struct cached_manifest *cached)
{
    return cached->reading.recipe ? cached->reading.recipe : cached->folder;
}

static void release_held(void *cached)
{
    release(cached);
}

const struct folder *manifest_cache_hold(struct exchange *exchange, struct cached_manifest *cached)
{
    if (!cached)
        return NULL;
    if (exchange->release)
        exchange->release(exchange->held);
    exchange->held = cached;
    exchange->release = release_held;
    return cached_folder(cached);
}

void manifest_cache_expire(double idle_seconds)
{
    while (evict(seconds_now() - idle_seconds, 0)) {
    }
}
