/* Opens files that others may have put there. Links are followed, as a mounted ConfigMap needs, but
 * only to a regular file within a root folder, and nothing blocks. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "proto/program/file.h" /* fail_to_read makes an error of the errno that these leave */

/* Both paths are as realpath gives them. */
bool path_is_within(const char *root, const char *resolved);

/* Finds the file that a path leads to. `root` is as realpath gives it. On failure errno is ENOENT
 * if that is no regular file, EXDEV if it is outside the root, or another cause. */
bool resolve_within(const char *root, const char *path, char resolved[PATH_MAX]);
/* Opens what that found, unless a link or a special file has come in the way since. A descriptor,
 * or -1 with errno. */
int open_resolved(const char *resolved);
