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

/* Also makes it new again in a forked child. */
void slots_init(struct slots *turns, unsigned count);

/* Waits for a turn. A thread has at most one: if it has one already, this returns false at once. */
bool slot_acquire(struct slots *turns);
/* Gives up the calling thread's turn, if it has one. Do so before waiting for anything that another
 * thread may need a turn to finish. */
void slot_release(void);
