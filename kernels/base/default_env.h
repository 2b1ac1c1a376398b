/* The engine may run in a process whose rounding mode, flush-to-zero flags and locale are anything.
 * Whatever computes with floats, or converts numbers to text and back, does so between these two
 * calls. They touch only the calling thread, may nest, and take some tens of nanoseconds.
 *
 * A compiler may move arithmetic across a call, so put the work in a function that takes its inputs
 * and leaves its results in memory. */
#pragma once

#include <fenv.h>
#include <locale.h>

struct host_modes {
    femode_t floats;
    locale_t locale;
};

/* Sets IEEE's defaults and the C locale, and gives what was there. */
struct host_modes default_env_enter(void);
void default_env_leave(const struct host_modes *host);
