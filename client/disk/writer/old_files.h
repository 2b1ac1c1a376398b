/* What becomes of the files that a directory holds before a job: docs/command-line.md, "Old files".
 * Every refusal comes from old_files_find, before anything is written. */
#pragma once

#include "client/disk/writer/records.h"

/* In floating point, since a dataset's bytes may pass 2^64. */
struct space {
    double bytes, files;
};

/* `path` is on the disk, or would be once it is made. `name` is for the message. */
bool check_free_space(const char *path, const char *name, struct space need, struct error *error);

/* A hidden name beside `path`: ".tensorwell-NUMBER-", and as much of the final name as fits. */
struct path temporary_name(const char *path, uint64_t number);
/* Removes a hidden file if it is a temporary file of a killed run, for one of this job's names. One
 * that another node or job may be writing stays. `families` are the job's. */
void remove_if_leftover(const struct write_job *job, const struct families *families,
                        const char *path);

/* Old files that have new files' names, with consecutive numbers and one fate. */
struct old_range {
    uint64_t first, end;
    enum fate {
        FATE_KEEP,    /* they are right */
        FATE_REPLACE, /* each may stay until its new file is complete */
        FATE_REMOVE,  /* they must be gone before any new file appears */
    } fate;
    mode_t mode;
    uid_t owner;
    gid_t group;
    struct timespec modified; /* only for other nodes' files */
};

struct old_files {
    const struct write_job *job;
    struct records *records;
    struct old_range *ranges; /* ascending; for the owner to free */
    size_t range_count, capacity;
    bool has_removals;    /* for old_files_remove */
    bool has_extra_files; /* some removals are of names that the job does not have */
    struct space kept, replaced, removed;
};

/* Refuses a directory to write in that is an input. `path` is empty for the top of the tree. */
bool check_not_in_recipe(const struct tree *tree, const char *path, struct error *error);

/* It also removes the leftovers that it meets. */
bool old_files_find(struct old_files *old, struct records *records, struct error *error);
/* NULL if no old file has this file's name. */
const struct old_range *old_files_at(const struct old_files *old, uint64_t number);
/* Removes all that must be gone before a new file appears. Other nodes may be doing the same, or
 * already writing. `salt` is for temporary names. */
bool old_files_remove(struct old_files *old, uint64_t salt, struct error *error);
