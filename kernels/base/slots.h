/* The right to compute, for a limited number of threads at a time, in the order that they asked. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

struct slots {
    pthread_mutex_t lock;
    unsigned free;
    TAILQ_HEAD(, slot_waiter) waiters;
};

/* Also resets the slots in a forked child. */
void slots_init(struct slots *slots, unsigned count);

/* Waits for a slot. A thread holds at most one: if it holds one already, returns false at once. */
bool slot_acquire(struct slots *slots);
/* Releases the calling thread's slot, if it holds one. Do so before waiting for anything that
 * another thread may need a slot to finish. */
void slot_release(void);
