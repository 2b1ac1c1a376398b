/* What a name given to -o stands for, found out before any work is done. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "kernels/base/error.h"

enum destination_kind {
    DESTINATION_FILE,       /* a regular file, or none yet: replaced as a whole */
    DESTINATION_DESCRIPTOR, /* one that this process inherited, such as /dev/stdout */
    DESTINATION_STREAM,     /* a device, a named pipe, or another process's descriptor */
};

struct destination {
    enum destination_kind kind;
    const char *name;    /* borrowed; for messages */
    char path[PATH_MAX]; /* where its links lead, even if nothing is there yet */
    int descriptor;
    bool exists;
    struct stat existing;
};

/* NULL or "-" is standard output. Changes nothing, and fails if the name cannot be written. */
bool destination_find(struct destination *destination, const char *name, struct error *error);

/* Whether the bytes will take up space: it is a regular file, by name or by descriptor. */
static inline bool destination_is_on_disk(const struct destination *destination)
{
    return destination->kind == DESTINATION_FILE || S_ISREG(destination->existing.st_mode);
}

/* The error for a failed call, from errno. */
bool fail_write(const char *name, struct error *error);

/* "-" never is. */
bool is_folder(const char *path);

struct folder_name {
    char text[PATH_MAX];
};
/* The folder that holds a path's last part. It ends with '/'. */
struct folder_name folder_of(const char *path);
/* Makes that folder and those above it, under a descriptor or AT_FDCWD. Others may be making them
 * too. False, with errno, on failure. */
bool make_folders_of(int directory, const char *path);
/* Makes the changes to the folder that holds `path` last through a crash. */
bool sync_folder_of(const char *path, struct error *error);

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}
