/* The program's one progress bar, on standard error. For one thread at a time. */
#pragma once

#include <stdint.h>

/* Does nothing unless standard error is a terminal. */
void progress_start(void);
/* Draws a started bar: not in its first half second, and at most ten times a second. */
void progress_show(uint64_t done_bytes, uint64_t total_bytes);
/* Clears the bar's line for other output. The next progress_show draws it again. */
void progress_erase(void);
void progress_end(void);
