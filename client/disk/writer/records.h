/* Which of a directory's files Tensorwell wrote, and for which manifest.
 *
 * A *family* is the names that a loader takes together: STEM.safetensors with its index and shards,
 * or a dataset's numbered files of one ending. Any other name is a family of its own. A family is
 * known by a hash, so a few numbers stand for the names of a billion files.
 *
 * A run gives all its files one modification time, and leaves one hidden record of that time, its
 * manifest and its families. A file is the run's while its time and its family still match, so an
 * edit or a renaming makes it the user's. A record does not grow with the count of files, and never
 * changes, so nodes need not talk. Losing a record loses no data: its files count as the user's.
 *
 * A job of one file puts the same facts in an extended attribute, if the file system has those. */
#pragma once

#include "client/disk/writer/writer.h"

struct families {
    uint64_t *hashes; /* ascending; for the owner to free */
    size_t count;
};

uint64_t family_of(const char *path);
/* The family that has only this name. */
uint64_t family_of_exactly(const char *path);
bool families_have(const struct families *families, uint64_t family);
bool families_add(struct families *families, uint64_t family, struct error *error);
/* A directory has a family too, which no file is in. */
uint64_t family_of_directory(struct text path);
/* The families of all the files of a job's folder, whichever node writes them, and of the
 * directories that hold a recipe's files. */
bool families_of_job(struct families *families, const struct write_job *job, struct error *error);

/* Whether a dataset or a checkpoint could have a file of this path. */
bool is_generated_name(const char *path);
/* Whether a dataset could have a directory of this path. */
bool is_numbered_directory(const char *path);

enum author {
    BY_OTHERS,
    BY_GET,
    FOR_THIS_MANIFEST,
    FOR_OTHER_MANIFEST,
};

struct records {
    const struct write_job *job;
    struct families families; /* of the job */
    struct record *list;      /* the records that were there at the start, sorted by mtime */
    size_t count;
    bool is_listed, has_this_manifest, has_other_manifest;
    struct timespec mtime;    /* of this run, once records_add has succeeded */
    char added[NAME_MAX + 1]; /* the name of this run's record, if that is a file */
};

/* records_close is due even after a failure. */
bool records_open(struct records *records, const struct write_job *job, struct error *error);
void records_close(struct records *records);

/* `found` is the file's lstat. */
enum author records_author(struct records *records, const char *path, const struct stat *found);
/* Whether a run for another manifest put a recipe's files in or below this directory. */
bool records_name_directory(const struct records *records, const char *path);

/* Chooses the mtime and records this run. `fd` is a new file that is complete. */
bool records_add(struct records *records, int fd, uint64_t salt, struct error *error);
/* Gives a complete new file the run's mtime. Any thread may call it after records_add. */
void records_set_mtime(const struct records *records, int fd);
/* After a run that failed before any file had its name, removes the record of records_add. */
void records_remove_added(const struct records *records);
/* After a run that succeeded, removes the records whose files it has all replaced or removed. */
void records_remove_obsolete(const struct records *records);

static inline bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}
