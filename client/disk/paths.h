/* What the commands ask about a path, and do with the folders above it. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "kernels/base/error.h"
#include "proto/spec/format.h"

struct path {
    char text[PATH_MAX];
};

/* "cannot write NAME", with the cause from errno. Returns false. */
bool fail_write(const char *name, struct error *error);
/* "cannot read NAME", likewise. */
bool fail_read(const char *name, struct error *error);

/* Whether the path is "-", which stands for standard input or output. It may be NULL. */
bool is_dash(const char *path);
/* False for "-". */
bool is_folder(const char *path);
/* The format that a path's extension names, or FORMAT_COUNT. The path may be NULL. */
enum format format_of_path(const char *path);

/* The path with its last component replaced by `name`. */
struct path path_beside(const char *path, const char *name);
/* FOLDER/PATH, or PATH if the folder's name is empty. errno is kept. */
struct path path_below(const char *folder, const char *path);
/* The folder that holds a path's last component. It ends with '/'. */
struct path folder_of(const char *path);
/* The mask that keeps a copy of RECIPE/PATH from those who cannot read it, or cannot enter one of
 * PATH's folders. 0777 if `recipe` is NULL or lacks the path. */
mode_t widest_mode(const char *recipe, const char *path);
/* Makes folder_of(path) and its parents, under a descriptor or AT_FDCWD, each with widest_mode.
 * Other processes may be making them too. False, with errno, on failure. */
bool make_folders_of(int directory, const char *path, const char *recipe);
/* Makes the changes to folder_of(path) last through a crash. */
bool sync_folder_of(const char *path, struct error *error);

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}
