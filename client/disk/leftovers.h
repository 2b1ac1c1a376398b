/* The temporary files of runs that were killed. */
#pragma once

#include "client/disk/names.h"

/* For any hidden path. A temporary file that another node or job may be writing stays. `families`
 * are the job's. */
void remove_if_leftover(const struct write_job *job, const struct families *families,
                        const char *path);
