/* A copy is made by a thread of its own, for as long as any client wants it. So all its clients
 * just wait, and the first one's death costs the others nothing. */
#include "daemon/share/share.h"

#include <stdlib.h>

#include "kernels/base/clock.h"
#include "proto/folders/checkpoint.h"

#define WAIT_S 0.02 /* between two checks that a waiting client is still there */

struct copy {
    struct server *server;
    struct device *device;
    struct hash128 identity; /* the checkpoint's, which any edit of a tensor changes */
    pthread_t maker;

    /* The maker's, until it sets `state`. */
    const struct manifest *manifest;
    struct cache_entry *held;
    bool is_allocated;
    struct shared memory;    /* on the CPU, the table follows the tensors */
    struct shared gpu_table; /* host memory, until the reply is sent */
    struct filled_copy filled;
    struct error error;

    /* These change only under the lock. */
    enum {
        COPY_FILLING,
        COPY_FILLED,
        COPY_FAILED
    } state;
    atomic_size_t clients;
    LIST_ENTRY(copy) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; /* a state, or the list */
static LIST_HEAD(, copy) copies;

static bool make_on_cpu(struct copy *copy, struct job job, struct error *error)
{
    struct filled_copy *filled = &copy->filled;
    struct shared *memory = &copy->memory;
    *memory = (struct shared){.bytes = filled->bytes + filled->table_bytes, .will_freeze = true};
    copy->is_allocated = budget_allocate(copy->server, copy->device, memory, error);
    filled->fd = memory->fd;
    filled->table_offset = filled->bytes;
    return copy->is_allocated && table_write(copy->manifest, filled->table_bytes, memory, error) &&
           checkpoint_fill(&copy->server->engine, copy->manifest, memory, job, error) &&
           shared_freeze(memory, error);
}

static bool make_on_gpu(struct copy *copy, struct job job, struct error *error)
{
    struct engine *engine = &copy->server->engine;
    struct filled_copy *filled = &copy->filled;
    struct shared table = {.bytes = filled->table_bytes};
    copy->memory.bytes = filled->bytes;
    copy->is_allocated = budget_allocate(copy->server, copy->device, &copy->memory, error);
    if (!copy->is_allocated || !shared_create(engine->devices[0], &table, error))
        return false;
    copy->gpu_table = table;
    filled->fd = table.fd;
    filled->handle = copy->memory.handle;
    return table_write(copy->manifest, filled->table_bytes, &table, error) &&
           checkpoint_fill(engine, copy->manifest, &copy->memory, job, error);
}

static bool is_wanted(void *context, struct error *error)
{
    const struct copy *copy = context;
    return server_wants_work(copy->server, error) &&
           (copy->clients > 0 || fail(error, STATUS_BUSY, "every client has left"));
}

static void *make(void *argument)
{
    struct copy *copy = argument;
    struct error *error = &copy->error;
    const struct job fresh = {
        .scheduler = &copy->server->scheduler, .is_wanted = is_wanted, .context = copy};
    struct job job = fresh;
    job_enter(&job);
    bool ok = table_measure(copy->manifest, &copy->filled.bytes, &copy->filled.table_bytes, error);
    if (ok)
        ok = copy->device->gpu ? make_on_gpu(copy, fresh, error) : make_on_cpu(copy, fresh, error);
    job_leave();
    job_finish(&job);
    manifest_cache_release(copy->held);

    pthread_mutex_lock(&lock);
    copy->state = ok ? COPY_FILLED : COPY_FAILED;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Needs the lock. False if the calling job is no longer wanted. */
static bool await_change(struct error *error)
{
    const struct timespec until = realtime_after(WAIT_S);
    pthread_cond_timedwait(&changed, &lock, &until);
    return job_is_wanted(error);
}

/* Needs the lock. A GPU cannot copy on write, so its copies are never found. */
static struct copy *find(const struct copy *wanted)
{
    struct copy *copy = wanted->device->gpu ? NULL : LIST_FIRST(&copies);
    while (copy && (copy->device->gpu || !hash128_equal(copy->identity, wanted->identity)))
        copy = LIST_NEXT(copy, link);
    return copy;
}

/* Needs the lock. */
static struct copy *start(const struct copy *wanted, struct error *error)
{
    struct copy *copy = malloc(sizeof *copy);
    if (!copy) {
        fail_memory(error);
        return NULL;
    }
    *copy = *wanted;
    if (pthread_create(&copy->maker, NULL, make, copy) != 0) {
        free(copy);
        fail(error, STATUS_BUSY, "the server cannot start a thread for the fill");
        return NULL;
    }
    LIST_INSERT_HEAD(&copies, copy, link);
    return copy;
}

struct copy *copy_acquire(struct server *server, struct device *device,
                          const struct folder *checkpoint, struct cache_entry *held,
                          struct error *error)
{
    const struct copy wanted = {
        .server = server,
        .device = device,
        .identity = checkpoint->identity,
        .manifest = checkpoint_manifest(checkpoint),
        .held = held,
        .clients = 1,
    };
    struct copy *found = NULL, *started = NULL;
    bool ok = true;
    job_pause();
    pthread_mutex_lock(&lock);
    /* A copy that is being freed still counts against the budget, which may not hold two. */
    while (ok && (found = find(&wanted)) && (found->clients == 0 || found->state == COPY_FAILED))
        ok = await_change(error);
    if (!ok)
        found = NULL;
    else if (found)
        found->clients++;
    else
        started = start(&wanted, error);
    pthread_mutex_unlock(&lock);
    if (started)
        return started;
    manifest_cache_release(held);
    return found;
}

bool copy_await(struct copy *copy, struct filled_copy *filled, struct error *error)
{
    bool ok = true;
    job_pause();
    pthread_mutex_lock(&lock);
    while (ok && copy->state == COPY_FILLING)
        ok = await_change(error);
    if (ok && copy->state == COPY_FAILED) {
        *error = copy->error;
        ok = false;
    }
    pthread_mutex_unlock(&lock);
    if (ok)
        *filled = copy->filled;
    return ok;
}

void copy_sent(struct copy *copy)
{
    if (!copy->device->gpu)
        return;
    shared_destroy(&copy->gpu_table);
    copy->gpu_table.bytes = 0;
}

void copy_release(struct copy *copy)
{
    if (!copy)
        return;
    pthread_mutex_lock(&lock);
    const bool is_last = --copy->clients == 0;
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    job_pause();
    pthread_join(copy->maker, NULL);
    copy_sent(copy);
    if (copy->is_allocated)
        budget_free(copy->server, &copy->memory);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(copy, link);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    free(copy);
}
