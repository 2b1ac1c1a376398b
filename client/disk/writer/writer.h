/* The one way in which the commands put files on a disk. Each file has a hidden name until it is
 * complete and synced. old_files.h says what becomes of the files that were there. */
#pragma once

#include "client/disk/producer.h"
#include "client/disk/tree.h"

struct write_options {
    bool force, overcommit, resume;
};

/* clang-format off */
#define WRITE_FLAGS(options)                                                                       \
    {.name = "force",                                                                              \
     .help = "also replace or remove files in the way that are not Tensorwell's, or are edited",   \
     .set = flag_switch, .target = &(options).force},                                              \
    {.name = "overcommit",                                                                         \
     .help = "start even if the disk seems too small, as one that compresses may",                 \
     .set = flag_switch, .target = &(options).overcommit}
/* clang-format on */

/* Never 0. */
static inline uint64_t manifest_hash(const struct folder *folder)
{
    return folder->identity.low | 1;
}

/* What the new files replace. */
enum scope {
    SCOPE_FILE,       /* one file, and any shards that it would shadow */
    SCOPE_CHECKPOINT, /* the checkpoint of one stem, which stays until all new files are complete */
    SCOPE_FOLDER,     /* all that was written in the directory for any manifest */
};

struct write_job {
    struct tree tree;
    enum scope scope;
    struct write_options options;
    uint64_t manifest;        /* a hash of the names and bytes of all the files; 0 for `get` */
    const char *recipe;       /* the folder that some of the files are copied from, or NULL */
    struct producer producer; /* for SCOPE_FILE */
    struct engine *engine;    /* for the other scopes */
};

/* Opens and closes job->tree.fd. For SCOPE_FOLDER the directory is made if need be. A signal that
 * ends the program removes the unfinished files first. */
bool writer_run(struct write_job *job, struct error *error);

/* What a name given to -o stands for. */
struct destination {
    enum {
        DESTINATION_FILE,       /* a regular file, or none yet: replaced atomically */
        DESTINATION_DESCRIPTOR, /* one that this process inherited, such as /dev/stdout */
        DESTINATION_STREAM,     /* a device, a named pipe, or another process's descriptor */
    } kind;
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

/* Writes one file to any destination, with the job's options, manifest and producer. `size` must be
 * known if destination_is_on_disk; otherwise the producer may set it. A closed pipe is no error. */
bool save(const struct destination *destination, struct write_job job, const uint64_t *size,
          struct error *error);
