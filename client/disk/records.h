/* Which of a directory's files Tensorwell wrote, and for which manifest.
 *
 * A run gives all its files one modification time, its *stamp*, and leaves one hidden record of
 * that time, its manifest and its families of names. A file is the run's while its time and name
 * still match, so an edit, or a name of another family, makes it the user's. A record does not grow
 * with the count of files, and is never changed, so nodes need not talk. Losing a record loses no
 * data: its files then count as someone else's.
 *
 * A job of one file puts the same facts in an extended attribute, if the file system has those. */
#pragma once

#include <sys/stat.h>

#include "client/disk/names.h"

enum author {
    BY_OTHERS,
    BY_GET,
    FOR_THIS_MANIFEST,
    FOR_OTHER_MANIFEST,
};

struct records {
    const struct write_job *job;
    struct families families; /* of the job */
    struct record *list;      /* those that were there at the start, by stamp */
    size_t count;
    bool is_listed, has_this_manifest, has_other_manifest;
    struct timespec stamp;    /* of this run, once records_add has succeeded */
    char added[NAME_MAX + 1]; /* the name of this run's record, if that is a file */
};

/* records_close is due even after a failure. */
bool records_open(struct records *records, const struct write_job *job, struct error *error);
void records_close(struct records *records);

/* `found` is the file's lstat. */
enum author records_author(struct records *records, const char *path, const struct stat *found);

/* Chooses the stamp and records this run. `fd` is a new file that is whole. */
bool records_add(struct records *records, int fd, uint64_t salt, struct error *error);
/* Stamps a new file that is whole. Any thread may call it after records_add. */
void records_stamp(const struct records *records, int fd);
/* After a run that failed before any file had its name, removes the record of records_add. */
void records_remove_added(const struct records *records);
/* After a run that succeeded, removes the records whose files it has all replaced or removed. */
void records_remove_obsolete(const struct records *records);

static inline bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}
