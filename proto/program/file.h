#pragma once

#include <stdio.h>

#include "kernels/base/error.h"

/* An entire file, terminated, for the caller to free; or NULL. Pipes work too. The status is
 * STATUS_NOT_FOUND or STATUS_TOO_LARGE where that is the cause. */
char *file_read(const char *path, size_t max_bytes, size_t *length, struct error *error);
/* The same for an open file, which is then closed. NULL stands for a failed fopen. */
char *file_read_open(FILE *file, const char *name, size_t max_bytes, size_t *length,
                     struct error *error);

/* For errno: STATUS_NOT_FOUND, STATUS_BUSY if descriptors or memory ran out, or STATUS_INVALID. */
bool fail_to_read(const char *name, struct error *error);
