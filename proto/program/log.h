/* Where the programs put what they have to say. Each control character becomes '?', so that text
 * from a file or a name cannot send commands to a terminal. */
#pragma once

#include "kernels/base/log.h"

/* Writes each message to standard error, after the program's name. */
extern const struct logger standard_error_log;
/* The same, with "warning: " before each message. */
extern const struct logger warning_log;

/* To standard output. */
void print_plain(const char *text);
