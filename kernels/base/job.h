/* One rule for all work that a request causes: it is counted, waits for a slot, is charged for
 * memory before it takes it, and stops when nobody wants it any more.
 *
 * Whoever serves a request makes a job, and enters it on the thread that does the work. The code
 * that works needs no handle: it calls job_poll in every loop that a client can make long, and
 * job_charge before any allocation that a client can make large. On a thread with no job, as in
 * the command line, these do nothing and succeed. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/base/error.h"
#include "kernels/base/slots.h"

/* What the jobs of a process share. */
struct scheduler {
    struct slots *slots;
    size_t memory_limit; /* for all their charges together */
    /* The last part of that limit is kept for replies that have begun, since a refusal would cut
     * them short. */
    size_t memory_headroom;
    atomic_size_t memory_used;
    _Atomic uint64_t slots_requested, slots_released;
};

/* Set the first three fields, and zero the rest. For one thread at a time. */
struct job {
    struct scheduler *scheduler;
    /* Asked every few milliseconds of work. If the answer is no, it sets the error. */
    bool (*is_wanted)(void *context, struct error *error);
    void *context;

    bool is_replying; /* its status is chosen, so it may use the scheduler's headroom */
    bool stopped;     /* is_wanted has said no */
    bool has_slot;
    double seconds_used, entered_at, asked_at, slot_acquired_at;
    size_t charged;
};

/* The calling thread works for the job between these two. Leaving releases its slot. */
void job_enter(struct job *job);
void job_leave(void);
/* Refunds all that the job is still charged for. Accepts a zeroed job. */
void job_finish(struct job *job);

/* Call it at least every few milliseconds; it mostly costs a look at the clock. A short job just
 * goes on. A long job needs a slot, and yields it now and then, so the caller must hold no lock.
 * False if the work should stop. */
bool job_poll(struct error *error);
/* For a thread that waits, or whose work takes slots by itself: only whether it should go on. */
bool job_is_wanted(struct error *error);
/* Releases the slot until the next job_poll. Call it before waiting for another thread. */
void job_pause(void);

/* STATUS_BUSY if other jobs hold too much; STATUS_TOO_LARGE if this job alone wants too much. */
bool job_charge(size_t bytes, struct error *error);
void job_refund(size_t bytes);
