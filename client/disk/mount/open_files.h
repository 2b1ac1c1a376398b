/* Reads a folder's files by number, from any number of threads.
 *
 * An open file has a look-ahead, a generator's state and measured blocks, which all serve a reader
 * that goes on where it stopped. So a read gets the open file that ended at its offset, if there is
 * one, and does not move another reader's generator. */
#pragma once

#include "proto/folders/folder.h"

/* Set the first three fields, and zero the rest. */
struct open_files {
    const struct folder *folder;
    struct engine *engine;
    pthread_mutex_t lock;
    LIST_HEAD(, open_file) idle; /* the most recently used first */
};

/* The range must lie within the file. */
bool open_files_read(struct open_files *files, uint64_t number, uint64_t offset, size_t length,
                     void *out, struct error *error);
void open_files_close(struct open_files *files);
