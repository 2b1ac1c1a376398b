#include <stdlib.h>
#include <sys/queue.h>

#include "kernels/base/clock.h"
#include "kernels/generators/curand/cursor.h"

#define IDLE_S 2.0         /* a holder may be evicted after this long without a fill */
#define COSTLY_IDLE_S 10.0 /* the same, for a holder that would have to replay a lot */
#define TENURE_S 5.0       /* or after this long with a generator, if it can seek cheaply */
#define WAIT_S 0.05        /* how often a waiter checks these times and its job */

struct state {
    struct cursor cursor;
    bool busy; /* a thread is using the cursor, closing it, or queueing for it */
    bool is_holder;
    double held_since, used_at;
    TAILQ_ENTRY(state) link;
};

/* The lock guards these, and every state except a busy state's cursor. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
/* The states that may have a generator, the oldest first. */
static TAILQ_HEAD(, state) holders = TAILQ_HEAD_INITIALIZER(holders);
static unsigned holder_count;
/* The states that wait to become holders, in order of arrival. */
static TAILQ_HEAD(, state) queue = TAILQ_HEAD_INITIALIZER(queue);

static void add_holder(struct state *state)
{
    TAILQ_INSERT_TAIL(&holders, state, link);
    state->is_holder = true;
    state->held_since = seconds_now();
    holder_count++;
}

static void remove_holder(struct state *state)
{
    TAILQ_REMOVE(&holders, state, link);
    state->is_holder = false;
    holder_count--;
}

static void lock_pool(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&lock);
}

/* The clock is set here, since glibc before 2.30 has no pthread_cond_clockwait. */
static void init_condition(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&changed, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* A forked child cannot trust a generator that another thread was using, nor touch one on a GPU. */
static void abandon_generators(void)
{
    while (!TAILQ_EMPTY(&holders)) {
        struct state *state = TAILQ_FIRST(&holders);
        remove_holder(state);
        state->cursor = (struct cursor){.device = state->cursor.device, .plan = state->cursor.plan};
        state->busy = false;
    }
    while (!TAILQ_EMPTY(&queue)) {
        TAILQ_FIRST(&queue)->busy = false;
        TAILQ_REMOVE(&queue, TAILQ_FIRST(&queue), link);
    }
    init_condition();
    unlock_pool();
}

static void set_up(void)
{
    init_condition();
    pthread_atfork(lock_pool, unlock_pool, abandon_generators);
}

/* Frees an idle holder's generator and removes the holder. Unlocks meanwhile. */
static void evict(struct state *state)
{
    state->busy = true;
    unlock_pool();
    cursor_reset(&state->cursor);
    lock_pool();
    state->busy = false;
    remove_holder(state);
    pthread_cond_broadcast(&changed);
}

static bool may_evict(const struct state *state, double now)
{
    if (cursor_is_costly_to_lose(&state->cursor))
        return now - state->used_at >= COSTLY_IDLE_S;
    return now - state->used_at >= IDLE_S || now - state->held_since >= TENURE_S;
}

static struct state *choose_victim(void)
{
    const double now = seconds_now();
    for (struct state *state = TAILQ_FIRST(&holders); state; state = TAILQ_NEXT(state, link))
        if (!state->busy && may_evict(state, now))
            return state;
    return NULL;
}

/* Waits a little for something to change. Unlocks meanwhile. */
static bool wait_briefly(struct state *state, struct error *error)
{
    const struct timespec until = timespec_of(seconds_now() + WAIT_S);
    job_pause();
    pthread_cond_timedwait(&changed, &lock, &until);
    unlock_pool();
    device_note_progress(state->cursor.device, 0); /* queueing is no hang */
    const bool is_wanted = job_is_wanted(error);
    lock_pool();
    return is_wanted;
}

static bool wait_to_hold(struct state *state, struct error *error)
{
    bool ok = true;
    TAILQ_INSERT_TAIL(&queue, state, link);
    while (ok && (TAILQ_FIRST(&queue) != state || holder_count == MAX_CURAND_GENERATORS)) {
        struct state *victim = TAILQ_FIRST(&queue) == state ? choose_victim() : NULL;
        if (victim)
            evict(victim);
        else
            ok = wait_briefly(state, error);
    }
    TAILQ_REMOVE(&queue, state, link);
    if (ok)
        add_holder(state);
    pthread_cond_broadcast(&changed);
    return ok;
}

static bool acquire(struct state *state, struct error *error)
{
    bool ok = true;
    lock_pool();
    while (ok && state->busy)
        ok = wait_briefly(state, error);
    if (ok) {
        state->busy = true;
        ok = state->is_holder || wait_to_hold(state, error);
        state->busy = ok;
    }
    unlock_pool();
    return ok;
}

void *pool_open(const struct plan *plan, struct device *device, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    struct state *state = malloc(sizeof *state);
    if (state)
        *state = (struct state){.cursor = {.device = device, .plan = plan}};
    else
        fail_memory(error);
    return state;
}

bool pool_fill(void *opened, uint64_t offset, uint64_t length, const struct target *target,
               struct error *error)
{
    struct state *state = opened;
    if (!acquire(state, error))
        return false;
    const bool ok = cursor_read(&state->cursor, offset, length, target, error);
    lock_pool();
    state->busy = false;
    state->used_at = seconds_now();
    if (!ok || (!TAILQ_EMPTY(&queue) && may_evict(state, state->used_at)))
        evict(state);
    pthread_cond_broadcast(&changed);
    unlock_pool();
    return ok;
}

void pool_close(void *opened)
{
    struct state *state = opened;
    lock_pool();
    while (state->busy) /* another tensor is evicting this state */
        pthread_cond_wait(&changed, &lock);
    if (state->is_holder)
        evict(state);
    unlock_pool();
    free(state);
}
