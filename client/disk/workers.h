/* Threads that generate a range of a folder's files, and pass the bytes to a task that writes or
 * compares them.
 *
 * Each thread takes the next file. When none is left, it takes over the second half of another
 * thread's range of bytes. So threads meet in one file only when they must: a file system lets only
 * one thread at a time write to a file, and some generators are slow to seek. */
#pragma once

#include <stdatomic.h>

#include "client/disk/disk_file.h"
#include "client/disk/tree.h"

struct worker_file {
    uint64_t number;
    uint64_t absent; /* if not 0, the count of files that were skipped from `number` on */
    struct folder_entry entry;
    bool is_cut_short; /* by a failure in any file */

    /* How many bytes to pass: at first, all. `begin` and `take` may lower it. */
    _Atomic uint64_t length;
    /* These belong to the task, and start as zeros. */
    struct disk_file disk;
    void *result;
};

struct chunk {
    uint8_t *data;
    size_t length;
    uint64_t offset;
    uint64_t range_start; /* where the thread began in this file. A range's chunks come in order */
    uint8_t *scratch;     /* of the same length */
};

/* Only `take` is required. `thread` is below engine->threads. After a call fails, all
 * threads stop soon. */
struct worker_task {
    void *context;
    bool (*begin)(void *context, struct worker_file *file, struct error *error);
    bool (*take)(void *context, struct worker_file *file, const struct chunk *chunk,
                 struct error *error);
    /* Follows every `begin` that succeeded. */
    bool (*end)(void *context, unsigned thread, struct worker_file *file, struct error *error);
    /* Called before a thread waits or exits. */
    bool (*flush)(void *context, unsigned thread, struct error *error);

    /* The next two are called in the files' order, under one lock. */
    /* How many files to skip, from this one on. */
    uint64_t (*count_absent)(void *context, const struct worker_file *file);
    /* The last call for each file. */
    bool (*report)(void *context, struct worker_file *file, struct error *error);
};

/* Updates the progress bar, if the caller has started it. */
bool workers_run(const struct worker_task *task, const struct folder *folder,
                 const struct file_range *files, struct engine *engine, struct error *error);
