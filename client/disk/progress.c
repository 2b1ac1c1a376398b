#include "client/disk/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "kernels/base/digits.h"

#define BAR_WIDTH 30

static bool is_wanted, is_drawn;
static double started, shown; /* seconds */

void progress_start(void)
{
    is_wanted = isatty(STDERR_FILENO);
    started = seconds_now();
}

void progress_show(uint64_t done_bytes, uint64_t total_bytes)
{
    if (!is_wanted || done_bytes == 0)
        return;
    const double now = seconds_now(), elapsed = now - started;
    if (elapsed < 0.5 || now - shown < 0.1)
        return;
    const double done = done_bytes < total_bytes ? (double)done_bytes / (double)total_bytes : 1;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(done * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%% of %s, %.2f GB/s, %.0f s left\033[K", BAR_WIDTH, bar,
            100 * done, size_digits((double)total_bytes).text, (double)done_bytes * 1e-9 / elapsed,
            elapsed / done - elapsed);
    shown = now;
    is_drawn = true;
}

void progress_erase(void)
{
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}

void progress_end(void)
{
    progress_erase();
    is_wanted = false;
}
