/* A directory on a disk, beside the folder that it should hold. */
#pragma once

#include <limits.h>

#include "client/disk/node.h"

struct tree {
    const struct folder *folder;
    struct share share;
    const char *name;   /* of the directory, as the user gave it; empty for the current one */
    int fd;             /* of the same. All paths are relative to it */
    bool follows_links; /* one of the folder's directories may be a link, as to another disk */
};

struct tree_path {
    char text[PATH_MAX];
};
/* A path with the directory's name before it, for messages. It keeps errno. */
struct tree_path tree_path(const struct tree *tree, const char *path);
/* fail_write for a path in the directory. */
bool tree_fail_write(const struct tree *tree, const char *path, struct error *error);

/* The directory's name as a path. */
static inline const char *tree_directory(const struct tree *tree)
{
    return *tree->name ? tree->name : ".";
}

/* Whether the folder has files in this directory. */
bool tree_has_directory(const struct tree *tree, const char *directory);
/* Removes the directories above a path that are empty, and in which the folder has no files. */
void tree_remove_empty(const struct tree *tree, const char *path);
/* The number of the first file that sorts after everything in a directory, whose path is given
 * without a final '/'. */
uint64_t tree_end_of(const struct tree *tree, struct text directory);

struct tree_entry {
    enum {
        ENTRY_OWN,      /* has the name of one of the share's files */
        ENTRY_HIDDEN,   /* its name starts with a dot */
        ENTRY_STRAY,    /* is not the folder's */
        ENTRY_UNLISTED, /* a directory of the folder's that cannot be listed: see errno */
    } kind;
    const char *path;
    uint64_t number; /* of an ENTRY_OWN */
};

struct tree_visitor {
    void (*visit)(void *context, const struct tree_entry *entry);
    void *context;
    /* Whether a stray directory stands for the files in it. NULL if none does. */
    bool (*enters_stray)(const char *path);
    bool enters_stray_links; /* that goes for a link to a directory too */
};

/* Visits what is on the disk, each directory in the order of its names. It passes over other nodes'
 * files, and does not enter a directory in which the share has none. */
void tree_walk(const struct tree *tree, const struct tree_visitor *visitor);
