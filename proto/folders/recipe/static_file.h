/* One of a recipe's static files, as it was when the recipe was loaded. A small one is kept in
 * memory. A larger one is read from the disk again, and fails if statx shows a change. */
#pragma once

#include "kernels/base/arena.h"
#include "proto/folders/recipe/stat_snapshot.h"
#include "proto/formats/file.h"

/* Set the first two, and zero the rest. */
struct static_file {
    const char *name;
    const char *resolved; /* as resolve_within gives it */
    uint64_t size;
    struct hash128 identity; /* of the bytes alone */
    char *bytes;             /* NULL unless it is kept */
    struct file_stat stat;   /* from before it was hashed */
};

/* Hashes the file. If it has at most `max_kept` bytes, they are kept in the arena. `label` names it
 * in errors. */
bool static_file_load(struct static_file *file, const char *label, size_t max_kept,
                      struct arena *arena, struct error *error);
/* It touches the disk only once it is read. */
struct file *static_file_open(const struct static_file *file, struct error *error);
