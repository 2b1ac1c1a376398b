/* Keeps a signal that ends the program from leaving temporary files behind. */
#pragma once

#include "kernels/base/error.h"

/* Between these, such a signal waits. */
void signals_hold(void);
void signals_release(void);
/* Fails if one is waiting. Any thread may ask. */
bool check_signals(struct error *error);

/* For work that may block, and so cannot ask. While signals are not held, one removes this file and
 * ends the program at once. The path is borrowed until the next call; NULL means no file. */
void signals_remove_first(const char *path);
