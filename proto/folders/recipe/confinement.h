/* Opens files that others may have put there. Links are followed, as a mounted ConfigMap needs, but
 * only to a regular file within a root folder, and nothing blocks. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <time.h>

#include "proto/program/file.h" /* fail_to_read makes an error of the errno that these leave */

/* Both paths are as realpath gives them. */
bool path_is_within(const char *root, const char *resolved);

/* Finds the file that a path leads to. `root` is as realpath gives it. On failure errno is ENOENT
 * if that is no regular file, EXDEV if it is outside the root, or another cause. */
bool resolve_within(const char *root, const char *path, char resolved[PATH_MAX]);
/* Opens what that found, unless a link or a special file has come in the way since. A descriptor,
 * or -1 with errno. */
int open_resolved(const char *resolved);

/* Whether the links of `path` pass through a hidden name that is neither within `home` nor on the
 * way to it. `path` is `home` or a name in it, and realpath gave `home`'s folders. A ConfigMap's
 * names, which start with two dots, do not count. */
bool leads_to_hidden(const char *home, const char *path);

/* When `path` came to lead to its present bytes: the latest change of the file, of a link on the
 * way, or of a folder's place within `root`. It goes by ctime, since `mv` and `cp -p` keep an old
 * mtime. It is rounded up, so a change within a second that is over has that second's end. */
time_t path_changed(const char *root, const char *path);
