/* A directory on a disk, the folder that it should hold, and this node's files of that folder. */
#pragma once

#include "client/disk/paths.h"
#include "proto/folders/folder.h"

/* --node K/N. All zeros, when the option is not given, stands for 0/1. */
struct node {
    uint64_t index, count;
};

bool flag_node(void *target, const char *value, struct error *error);

/* clang-format off */
#define NODE_FLAG(node)                                                                            \
    {.name = "node", .argument = "K/N",                                                            \
     .help = "only the share of node K of N, counted from 0",                                      \
     .set = flag_node, .target = &(node)}
/* clang-format on */

/* Consecutive files of a folder. */
struct file_range {
    uint64_t first, end;
    /* For a long range these are estimates from a sample. `bytes` stops at UINT64_MAX. */
    uint64_t bytes, largest_file;
};

/* The ranges of all nodes follow each other and cover the folder. The cost does not grow with the
 * size of a dataset. */
bool node_files(struct node node, const struct folder *folder, struct file_range *files,
                struct error *error);

static inline bool file_range_has(const struct file_range *files, uint64_t number)
{
    return number >= files->first && number < files->end;
}

/* A folder of one file. It can be opened only if `plan` is set, and then has the raw bytes. */
struct single_folder {
    struct folder folder;
    struct folder_entry entry;
    const struct plan *plan;
};
struct single_folder single_folder(const char *name, uint64_t size, const struct plan *plan);

struct tree {
    const struct folder *folder;
    struct file_range files;
    const char *name;   /* of the directory, as the user gave it; empty for the current one */
    int fd;             /* of the directory. All paths are relative to it */
    bool follows_links; /* one of the folder's directories may be a link, as to another disk */
};

/* A path with the directory's name before it. errno is kept. */
struct path tree_path(const struct tree *tree, const char *path);
/* fail_write for a path in the directory. */
bool tree_fail_write(const struct tree *tree, const char *path, struct error *error);

/* The directory's name as a path. */
static inline const char *tree_directory(const struct tree *tree)
{
    return *tree->name ? tree->name : ".";
}

/* The folder's files below a directory, whose path has no final '/'. Sets `first` and `end`. */
struct file_range tree_files_in(const struct tree *tree, struct text directory);
bool tree_has_directory(const struct tree *tree, const char *directory);
/* Removes the empty directories above a path, except those in which the folder has files. */
void tree_remove_empty(const struct tree *tree, const char *path);

struct tree_entry {
    enum {
        ENTRY_OWN,       /* has the name of one of this node's files */
        ENTRY_HIDDEN,    /* its name starts with a dot */
        ENTRY_EXTRA,     /* the folder does not have it */
        ENTRY_DIRECTORY, /* holds some of this node's files, which are visited next */
        ENTRY_UNLISTED,  /* a directory of the folder's that cannot be listed: see errno */
    } kind;
    const char *path;
    uint64_t number; /* of an ENTRY_OWN */
};

struct tree_visitor {
    void (*visit)(void *context, const struct tree_entry *entry);
    void *context;
    /* Whether to visit an extra directory's files in its place. NULL means never. */
    bool (*enters_extra)(void *context, const char *path);
    bool enters_extra_links; /* likewise for a link to a directory */
};

/* Visits what is on the disk, each directory in the order of its names. It skips other nodes'
 * files, and directories in which this node has none. */
void tree_walk(const struct tree *tree, const struct tree_visitor *visitor);
