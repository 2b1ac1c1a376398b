/* What `get`, `checkpoint` and `write` ask of the writer. */
#pragma once

#include "client/disk/drain.h"
#include "client/disk/tree.h"

/* What the new files take the place of. */
enum scope {
    SCOPE_FILE,       /* one file, and any shards that it would shadow */
    SCOPE_CHECKPOINT, /* the checkpoint of one stem. It stays until all the new files are whole */
    SCOPE_FOLDER,     /* all that was written in the directory for any manifest */
};

struct write_options {
    bool force, overcommit, resume;
};

/* Never 0. */
static inline uint64_t manifest_hash(const struct folder *folder)
{
    return folder->identity.low | 1;
}

/* clang-format off */
#define WRITE_FLAGS(options)                                                                       \
    {.name = "force",                                                                              \
     .help = "also replace or remove files in the way that are not Tensorwell's, or are edited",        \
     .set = flag_switch, .target = &(options).force},                                              \
    {.name = "overcommit",                                                                         \
     .help = "start even if the disk seems too small, as one that compresses may",                 \
     .set = flag_switch, .target = &(options).overcommit}
/* clang-format on */

/* Passes all of one file's bytes to a consumer, in order, or stops when the consumer fails. */
struct producer {
    bool (*run)(void *context, consumer_fn *consume, void *consumer, struct error *error);
    void *context;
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
