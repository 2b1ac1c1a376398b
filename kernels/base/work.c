#include "kernels/base/work.h"

#include "kernels/base/clock.h"

#define FREE_S 0.002 /* of computing, before a job needs turns: small requests never wait */
#define TURN_S 0.005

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
    work_pause();
    current->seconds_used += seconds_now() - current->entered_at;
    current = NULL;
}

void job_finish(struct job *job)
{
    if (job->charged > 0)
        job->workshop->memory_used -= job->charged;
    job->charged = 0;
}

void work_pause(void)
{
    turn_give();
    if (current && current->has_turn) {
        current->has_turn = false;
        current->workshop->turns_ended++;
    }
}

static bool is_wanted(struct job *job, double now, struct error *error)
{
    if (job->stopped)
        return fail(error, STATUS_BUSY, "the work was stopped");
    if (now - job->asked_at < TURN_S)
        return true;
    job->asked_at = now;
    job->stopped = !job->is_wanted(job->context, error);
    return !job->stopped;
}

bool work_is_wanted(struct error *error)
{
    return !current || is_wanted(current, seconds_now(), error);
}

bool work_continue(struct error *error)
{
    struct job *job = current;
    if (!job)
        return true;
    const double now = seconds_now();
    if (!is_wanted(job, now, error))
        return false;
    const bool is_short = job->seconds_used + (now - job->entered_at) < FREE_S;
    if (is_short || (job->has_turn && now - job->turn_taken_at < TURN_S))
        return true;
    work_pause();
    job->has_turn = true;
    job->workshop->turns_begun++;
    turn_take(job->workshop->turns);
    job->turn_taken_at = seconds_now();
    return true;
}

bool work_charge(size_t bytes, struct error *error)
{
    struct job *job = current;
    if (!job)
        return true;
    struct workshop *workshop = job->workshop;
    if (bytes > workshop->memory_limit - job->charged)
        return fail(error, STATUS_TOO_LARGE, "the request needs more than %zu MiB of memory",
                    workshop->memory_limit >> 20);
    const size_t used_before = atomic_fetch_add(&workshop->memory_used, bytes);
    const bool is_alone = used_before == job->charged;
    const size_t headroom = job->is_replying || is_alone ? 0 : workshop->memory_headroom;
    if (used_before + bytes > workshop->memory_limit - headroom) {
        workshop->memory_used -= bytes;
        return fail(error, STATUS_BUSY, "other requests hold the %zu MiB of working memory",
                    workshop->memory_limit >> 20);
    }
    job->charged += bytes;
    return true;
}

void work_refund(size_t bytes)
{
    struct job *job = current;
    if (!job)
        return;
    if (bytes > job->charged) /* the rest was never this job's */
        bytes = job->charged;
    job->charged -= bytes;
    job->workshop->memory_used -= bytes;
}
