#include "kernels/base/job.h"

#include "kernels/base/clock.h"

#define FREE_S 0.002 /* of computing, before a job needs a slot: small requests never wait */
#define TIME_SLICE_S 0.005

static _Thread_local struct job *current;

void job_enter(struct job *job)
{
    current = job;
    job->entered_at = seconds_now();
    if (job->asked_at == 0)
        job->asked_at = job->entered_at;
}

void job_leave(void)
{
    job_pause();
    current->seconds_used += seconds_now() - current->entered_at;
    current = NULL;
}

void job_finish(struct job *job)
{
    if (job->charged > 0)
        job->scheduler->memory_used -= job->charged;
    job->charged = 0;
}

void job_pause(void)
{
    slot_release();
    if (current && current->has_slot) {
        current->has_slot = false;
        current->scheduler->slots_released++;
    }
}

static bool is_wanted(struct job *job, double now, struct error *error)
{
    if (job->stopped)
        return fail(error, STATUS_BUSY, "the work was stopped");
    if (now - job->asked_at < TIME_SLICE_S)
        return true;
    job->asked_at = now;
    job->stopped = !job->is_wanted(job->context, error);
    return !job->stopped;
}

bool job_is_wanted(struct error *error)
{
    return !current || is_wanted(current, seconds_now(), error);
}

bool job_poll(struct error *error)
{
    struct job *job = current;
    if (!job)
        return true;
    const double now = seconds_now();
    if (!is_wanted(job, now, error))
        return false;
    const bool is_short = job->seconds_used + (now - job->entered_at) < FREE_S;
    if (is_short || (job->has_slot && now - job->slot_acquired_at < TIME_SLICE_S))
        return true;
    job_pause();
    job->has_slot = true;
    job->scheduler->slots_requested++;
    slot_acquire(job->scheduler->slots);
    job->slot_acquired_at = seconds_now();
    return true;
}

bool job_charge(size_t bytes, struct error *error)
{
    struct job *job = current;
    if (!job)
        return true;
    struct scheduler *scheduler = job->scheduler;
    if (bytes > scheduler->memory_limit - job->charged)
        return fail(error, STATUS_TOO_LARGE, "the request needs more than %zu MiB of memory",
                    scheduler->memory_limit >> 20);
    const size_t used_before = atomic_fetch_add(&scheduler->memory_used, bytes);
    const bool is_alone = used_before == job->charged;
    const size_t headroom = job->is_replying || is_alone ? 0 : scheduler->memory_headroom;
    if (used_before + bytes > scheduler->memory_limit - headroom) {
        scheduler->memory_used -= bytes;
        return fail(error, STATUS_BUSY, "other requests hold the %zu MiB of working memory",
                    scheduler->memory_limit >> 20);
    }
    job->charged += bytes;
    return true;
}

void job_refund(size_t bytes)
{
    struct job *job = current;
    if (!job)
        return;
    if (bytes > job->charged) /* the rest was never this job's */
        bytes = job->charged;
    job->charged -= bytes;
    job->scheduler->memory_used -= bytes;
}
