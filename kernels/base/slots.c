#include "kernels/base/slots.h"

struct slot_waiter {
    pthread_cond_t called;
    bool has_slot;
    TAILQ_ENTRY(slot_waiter) link;
};

static _Thread_local struct slots *held;

void slots_init(struct slots *slots, unsigned count)
{
    pthread_mutex_init(&slots->lock, NULL);
    slots->free = count;
    TAILQ_INIT(&slots->waiters);
    if (held == slots)
        held = NULL;
}

bool slot_acquire(struct slots *slots)
{
    if (held)
        return false;
    pthread_mutex_lock(&slots->lock);
    if (slots->free > 0) {
        slots->free--;
    } else {
        struct slot_waiter waiter = {.called = PTHREAD_COND_INITIALIZER};
        TAILQ_INSERT_TAIL(&slots->waiters, &waiter, link);
        while (!waiter.has_slot)
            pthread_cond_wait(&waiter.called, &slots->lock);
        pthread_cond_destroy(&waiter.called);
    }
    pthread_mutex_unlock(&slots->lock);
    held = slots;
    return true;
}

/* The slot goes straight to the next in line, or a thread that asks again at once would keep it. */
void slot_release(void)
{
    struct slots *slots = held;
    if (!slots)
        return;
    held = NULL;
    pthread_mutex_lock(&slots->lock);
    struct slot_waiter *next = TAILQ_FIRST(&slots->waiters);
    if (next) {
        TAILQ_REMOVE(&slots->waiters, next, link);
        next->has_slot = true;
        pthread_cond_signal(&next->called);
    } else {
        slots->free++;
    }
    pthread_mutex_unlock(&slots->lock);
}
