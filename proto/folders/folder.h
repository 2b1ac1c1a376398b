/* A folder is a set of files, none of them stored. Routes and commands use one without knowing its
 * kind. It never changes, so any number of threads may use it at once.
 *
 * Its files are numbered from 0 in the order of their paths, as strcmp has it. So a kind only has
 * to name, measure and open a file by number; finding one, listing from any path on, and dividing
 * the files among workers all follow, at a cost that hardly grows with their count. */
#pragma once

#include <time.h>

#include "proto/formats/output.h"

/* Relative, with '/' between its parts. */
struct file_path {
    char text[1024];
};

struct folder;

struct folder_kind {
    struct file_path (*path)(const struct folder *folder, uint64_t number);
    bool (*size)(const struct folder *folder, uint64_t number, uint64_t *size, struct error *error);
    struct output *(*open)(const struct folder *folder, uint64_t number, struct engine *engine,
                           struct error *error);
    /* NULL if every file has the folder's `changed`. */
    time_t (*changed)(const struct folder *folder, uint64_t number);
    void (*destroy)(struct folder *folder);
};

/* The first member of each kind's own struct. */
struct folder {
    const struct folder_kind *kind;
    uint64_t file_count;
    size_t held_bytes; /* of memory, roughly */
    /* Of all its paths and contents: any edit changes it, and it is the same on every replica. */
    struct hash128 identity;
    time_t changed;     /* its newest file's date, as path_changed gives it; 0 if it has no dates */
    bool is_checkpoint; /* as against a dataset or a Zarr group */
    bool starts_slowly; /* a generator must seek to each file, however little of it is read */
    /* With more files than this being read at once, each waits for the others' generators. 0 if
     * there is no such number. */
    unsigned max_readers;
};

struct folder_entry {
    struct file_path path;
    uint64_t size;
};

/* A file's number. STATUS_NOT_FOUND if there is no such file. */
bool folder_find(const struct folder *folder, struct text path, uint64_t *number,
                 struct error *error);
/* Where a listing from this path on begins: the number of the first file that does not sort before
 * it, or file_count. */
uint64_t folder_list_from(const struct folder *folder, struct text path);
bool folder_stat(const struct folder *folder, uint64_t number, struct folder_entry *stat,
                 struct error *error);
/* The file's bytes, or NULL. The folder outlives the output. */
struct output *folder_open(const struct folder *folder, uint64_t number, struct engine *engine,
                           struct error *error);
/* When what the file is made from last changed on the disk. */
static inline time_t folder_file_changed(const struct folder *folder, uint64_t number)
{
    return folder->kind->changed ? folder->kind->changed(folder, number) : folder->changed;
}
void folder_destroy(struct folder *folder); /* accepts NULL */

/* Makes an identity depend on one more part, and on the order of the parts. */
void identity_mix(struct hash128 *identity, struct hash128 part);
