/* Shows a folder as a read-only FUSE file system. */
#pragma once

#include "client/disk/tree.h"

/* An inode number has room for this many files. */
#define MAX_MOUNTED_FILES (UINT64_MAX / sizeof(struct file_path))

struct mount {
    const struct folder *folder;
    struct engine *engine;
    uint64_t bytes;           /* of all files, for statfs */
    struct timespec modified; /* of every file and directory */
    const char *directory;
    bool allows_others;
};

/* Mounts, prints a line on standard output, and serves until a signal or an unmount. */
bool mount_run(const struct mount *mount, struct error *error);
