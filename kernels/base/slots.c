#include "kernels/base/slots.h"

struct slot_waiter {
    pthread_cond_t called;
    bool has_slot;
    TAILQ_ENTRY(slot_waiter) link;
};

static _Thread_local struct slots *held;

void slots_init(struct slots *turns, unsigned count)
{
    pthread_mutex_init(&turns->lock, NULL);
    turns->free = count;
    TAILQ_INIT(&turns->waiters);
    if (held == turns)
        held = NULL;
}

bool slot_acquire(struct slots *turns)
{
    if (held)
        return false;
    pthread_mutex_lock(&turns->lock);
    if (turns->free > 0) {
        turns->free--;
    } else {
        struct slot_waiter waiter = {.called = PTHREAD_COND_INITIALIZER};
        TAILQ_INSERT_TAIL(&turns->waiters, &waiter, link);
        while (!waiter.has_slot)
            pthread_cond_wait(&waiter.called, &turns->lock);
        pthread_cond_destroy(&waiter.called);
    }
    pthread_mutex_unlock(&turns->lock);
    held = turns;
    return true;
}

/* The turn goes straight to the next in line, or a thread that asks again at once would keep it. */
void slot_release(void)
{
    struct slots *turns = held;
    if (!turns)
        return;
    held = NULL;
    pthread_mutex_lock(&turns->lock);
    struct slot_waiter *next = TAILQ_FIRST(&turns->waiters);
    if (next) {
        TAILQ_REMOVE(&turns->waiters, next, link);
        next->has_slot = true;
        pthread_cond_signal(&next->called);
    } else {
        turns->free++;
    }
    pthread_mutex_unlock(&turns->lock);
}
