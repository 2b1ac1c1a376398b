/* The one way in which the commands put files on a disk. Each file has a hidden name until it is
 * whole and synced. old_files.h says what becomes of the files that were there. */
#pragma once

#include "client/disk/job.h"

/* Opens job->tree.fd and closes it again. For SCOPE_FOLDER the directory is made if need be. A
 * signal that ends the program removes the unfinished files first. */
bool writer_run(struct write_job *job, struct error *error);
