/* Finds which of a folder's files a wrong file is a copy of. */
#pragma once

#include "client/disk/disk_file.h"

/* Caches samples of the files that were tried. Any number of threads may use it. */
struct duplicates;

/* NULL if memory is short. */
struct duplicates *duplicates_create(const struct folder *folder, struct engine *engine);
void duplicates_destroy(struct duplicates *duplicates); /* accepts NULL */

/* Whether the file at `path` equals another of the folder's files, among the nearest by name. */
bool duplicates_find(struct duplicates *duplicates, const struct disk_file *disk, uint64_t size,
                     const char *path, struct file_path *original);
