/* The programs' messages. Each control character becomes '?', so that text from a file or a name
 * cannot send commands to a terminal. */
#pragma once

#include "kernels/base/log.h"

/* How a C string holds the U+0000 of a name that was read from a file. No UTF-8 has these bytes. */
#define ENCODED_NUL "\xc0\x80"

/* Writes each message to standard error, after the program's name. */
extern const struct logger standard_error_log;
/* The same, with "warning: " before each message. */
extern const struct logger warning_log;

/* To standard output. */
void print_plain(const char *text);
