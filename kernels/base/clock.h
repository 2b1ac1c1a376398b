#pragma once

#include <time.h>

/* On the monotonic clock. */
static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline struct timespec timespec_of(double seconds)
{
    const time_t whole = (time_t)seconds;
    return (struct timespec){.tv_sec = whole, .tv_nsec = (long)((seconds - (double)whole) * 1e9)};
}

/* A deadline for pthread_cond_timedwait, on the clock that a condition has by default. */
static inline struct timespec realtime_after(double seconds)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return timespec_of((double)now.tv_sec + (double)now.tv_nsec * 1e-9 + seconds);
}
