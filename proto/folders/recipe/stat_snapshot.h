/* Remembers the state of the paths that something was read from, so that one statx call for each
 * tells whether reading them again would give the same. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/error.h"

/* It has no padding, so memcmp compares two. */
struct file_stat {
    int64_t cause; /* errno, or 0 if the rest is known */
    uint64_t device, inode, size, links;
    int64_t modified_s, modified_ns;
    int64_t changed_s, changed_ns; /* which, unlike the time of modification, nobody can set back */
};

struct file_stat file_stat_of(int fd);
/* Whether the open file is the one that was seen, with the same bytes. It may have been deleted or
 * replaced since. */
bool file_is_unchanged(int fd, const struct file_stat *seen);

/* Starts as all zeros. */
struct stat_snapshot {
    struct snapshot_path *paths;
    size_t count, capacity;
    size_t held_bytes;
    /* A file had only just been changed, and another change within the same tick of the file
     * system's clock would not show. */
    bool is_unsure;
};

/* Each accepts a NULL snapshot. Add a path before it is resolved or opened, so that any later
 * change shows. stat_snapshot_add_opened then replaces the path just added with the file that was
 * opened. */
bool stat_snapshot_add_path(struct stat_snapshot *snapshot, const char *path, struct error *error);
bool stat_snapshot_add_opened(struct stat_snapshot *snapshot, const char *path, int fd,
                              struct error *error);

/* Any number of threads may ask at once. */
bool stat_snapshot_is_current(const struct stat_snapshot *snapshot);
void stat_snapshot_free(struct stat_snapshot *snapshot);
