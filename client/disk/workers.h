/* Threads that pass the bytes of a share's files to a task, which writes or compares them.
 *
 * Each thread takes the next file. When there is none, it takes over the second half of what
 * another has left. So threads meet in one file only when they must: a file system lets only one
 * at a time write to it, and some generators are slow to start in the middle. */
#pragma once

#include "client/cli/progress.h"
#include "client/disk/disk_file.h"
#include "client/disk/tree.h"

#define CREW_PIECE_BYTES ((size_t)256 << 10) /* it stays in the cache between its two uses */

struct crew_file {
    uint64_t number;
    uint64_t absent; /* if not 0, this stands for so many files that were passed over */
    struct folder_entry stat;
    bool is_cut_short; /* by a failure, here or in another file */
    /* The task's, and zero at first: */
    uint64_t length; /* how many of its bytes to pass */
    int fd;
    struct disk_file disk; /* of `fd`, for a task that reads */
    void *notes;
};

struct crew_piece {
    struct span bytes;
    uint64_t offset;
    uint64_t part;  /* where its thread began in this file. A part's pieces come in order */
    uint8_t *spare; /* room for as many bytes again */
};

/* `thread` is below the engine's count of them. After a failure, the others stop soon. */
struct crew_task {
    void *context;
    bool (*begin)(void *context, struct crew_file *file, struct error *error);
    bool (*take)(void *context, struct crew_file *file, const struct crew_piece *piece,
                 struct error *error);
    /* Follows every `begin` that succeeded. */
    bool (*end)(void *context, unsigned thread, struct crew_file *file, struct error *error);

    /* The rest may be NULL. */
    /* The thread is about to wait or to leave. */
    bool (*rest)(void *context, unsigned thread, struct error *error);
    /* These two are called in the files' order, and never at the same time. */
    /* How many files to pass over, from this one on. */
    uint64_t (*count_absent)(void *context, const struct crew_file *file);
    /* The last call for each file. False ends the work. */
    bool (*report)(void *context, struct crew_file *file, struct progress *progress,
                   struct error *error);
};

bool crew_run(const struct crew_task *task, const struct tree *tree, struct engine *engine,
              struct error *error);
