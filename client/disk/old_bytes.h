/* Compares an old file with the new file of its name. */
#pragma once

#include "client/disk/job.h"

/* Sets whether the old file's first `length` bytes are the new file's. It stops at the first
 * difference, and a file that cannot be read differs. Fails only if the bytes cannot be made. */
bool starts_right(const struct write_job *job, uint64_t number, uint64_t length, bool *is_right,
                  struct error *error);
