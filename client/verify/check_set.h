/* Checks safetensors files, as one set, against a manifest. */
#pragma once

#include "client/verify/check.h"

/* One of the paths may be that of an index, which stands for its shards as well. */
bool check_set(struct check *check, size_t count, char **paths, struct error *error);
