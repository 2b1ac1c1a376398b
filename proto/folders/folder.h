/* A folder is a set of files, none of them stored. Routes and commands use one without knowing its
 * kind. It never changes, so any number of threads may use it at once.
 *
 * Its files are numbered from 0 in the order of their paths, as strcmp has it. So a kind only has
 * to name, measure and open a file by number; finding one, listing from any path on, and dividing
 * the files among workers all follow, at a cost that hardly grows with their count. */
#pragma once

#include <time.h>

#include "kernels/base/arena.h"
#include "proto/formats/file.h"

/* Relative, with '/' between its parts. */
struct file_path {
    char text[1024];
};

struct folder;

struct folder_kind {
    struct file_path (*path)(const struct folder *folder, uint64_t number);
    bool (*size)(const struct folder *folder, uint64_t number, uint64_t *size, struct error *error);
    struct file *(*open)(const struct folder *folder, uint64_t number, struct engine *engine,
                         struct error *error);
    /* NULL if every file has the folder's `changed`. */
    time_t (*changed)(const struct folder *folder, uint64_t number);
    void (*close)(struct folder *folder); /* frees what is not in the arena; may be NULL */
};

/* The first member of each kind's own struct. */
struct folder {
    const struct folder_kind *kind;
    uint64_t file_count;
    struct arena arena;
    size_t held_bytes; /* of memory, for which the job that made the folder was charged */
    /* Of all its paths and contents: any edit changes it, and it is the same on every replica. */
    struct hash128 identity;
    time_t changed;     /* its newest file's date, as path_changed gives it; 0 if it has no dates */
    bool is_checkpoint; /* as against a dataset or a Zarr group */
    bool starts_slowly; /* a generator must seek to each file, however little of it is read */
    /* The most files to read at once. cuRAND's pool of generators sets it. 0: no limit. */
    unsigned max_readers;
    const char **include; /* its manifest's subfolders, as read_include gives them; may be NULL */
};

struct folder_entry {
    struct file_path path;
    uint64_t size;
};

/* A file's number. STATUS_NOT_FOUND if there is no such file. */
bool folder_find(const struct folder *folder, struct text path, uint64_t *number,
                 struct error *error);
/* The number of the first file that does not sort before this path, or file_count. */
uint64_t folder_list_from(const struct folder *folder, struct text path);
static inline struct file_path folder_path(const struct folder *folder, uint64_t number)
{
    return folder->kind->path(folder, number);
}
bool folder_stat(const struct folder *folder, uint64_t number, struct folder_entry *stat,
                 struct error *error);
/* The file, or NULL. The folder outlives it. */
struct file *folder_open(const struct folder *folder, uint64_t number, struct engine *engine,
                         struct error *error);
/* When what the file is made from last changed on the disk. */
static inline time_t folder_file_changed(const struct folder *folder, uint64_t number)
{
    return folder->kind->changed ? folder->kind->changed(folder, number) : folder->changed;
}
void folder_destroy(struct folder *folder); /* accepts NULL */

/* A listing borrows its folder and its texts. */
struct folder_listing {
    const struct folder *folder;
    struct text prefix, delimiter;
    uint64_t first, end; /* the numbers of the files that are still to be listed */
};

/* A file, or a common prefix: the files whose paths agree up to and including a delimiter. */
struct listed_entry {
    struct file_path path;
    bool is_prefix;
    uint64_t first, end; /* the numbers of its files */
};

/* Lists, as S3 does, the entries that start with `prefix` and sort after `after`. With the
 * delimiter "/", that is one directory; with an empty one, each file is an entry. Any of the texts
 * may be empty. Starting, and each common prefix, costs a few bisections. */
struct folder_listing folder_list(const struct folder *folder, struct text prefix,
                                  struct text delimiter, struct text after);
/* False at the end. */
bool folder_list_next(struct folder_listing *listing, struct listed_entry *entry);

/* A kind's own struct of so many bytes, zeroed; or NULL. */
void *folder_create(const struct folder_kind *kind, size_t bytes, struct error *error);

/* Makes an identity depend on one more hash, and on the order of the hashes. */
void identity_mix(struct hash128 *identity, struct hash128 hash);
void identity_mix_string(struct hash128 *identity, const char *string);
