/* Whether new files fit on their disk. */
#pragma once

#include "kernels/base/error.h"

/* In floating point, since a dataset's bytes may pass 2^64. */
struct space {
    double bytes, files;
};

/* `path` is on the disk, or would be once it is made. `name` is for the message. */
bool check_free_space(const char *path, const char *name, struct space need, struct error *error);
