/* Finds which of a folder's files a wrong one is a copy of. */
#pragma once

#include "proto/folders/folder.h"

/* It remembers how the files that it has tried begin. Any number of threads may use it. */
struct lookalikes;

/* NULL if memory is short. */
struct lookalikes *lookalikes_create(const struct folder *folder, struct engine *engine);
void lookalikes_destroy(struct lookalikes *lookalikes); /* accepts NULL */

/* Whether an open file has all the bytes of another of the folder's, among the nearest
 * to `path`, the name that it has now. */
bool lookalikes_find(struct lookalikes *lookalikes, int fd, uint64_t size, const char *path,
                     struct file_path *original);
