/* Keeps a signal that ends the program from leaving temporary files behind. */
#pragma once

#include "kernels/base/error.h"

/* Between these two calls, such a signal waits. */
void signals_hold(void);
void signals_release(void);
/* Fails if a signal is waiting. Any thread may ask. */
bool check_signals(struct error *error);

/* For work that may block, and so cannot call check_signals. While signals are not held, a signal
 * removes this file and ends the program at once. The path is borrowed. */
void signals_remove_first(const char *path);
