/* Remembers the state of the paths that something was read from, so that one stat call for each
 * tells whether reading them again would give the same. */
#pragma once

#include <stddef.h>

#include "kernels/base/error.h"

/* Starts as all zeros. */
struct stat_snapshot {
    struct watched_path *paths;
    size_t count, capacity;
    size_t held_bytes;
    /* A file had only just been changed, and another change within the same tick of the file
     * system's clock would not show. */
    bool is_unsure;
};

/* Each accepts a NULL watch. The first is for a file or folder that is open and about to be read.
 * The second is for a path before it is opened, or one that is not going to be; if
 * stat_snapshot_add_opened follows for the same path, that replaces it. */
bool stat_snapshot_add_opened(struct stat_snapshot *watch, const char *path, int fd,
                              struct error *error);
bool stat_snapshot_add_path(struct stat_snapshot *watch, const char *path, struct error *error);

/* Any number of threads may ask at once. */
bool stat_snapshot_is_current(const struct stat_snapshot *watch);
void stat_snapshot_free(struct stat_snapshot *watch);
