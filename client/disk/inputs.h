/* The files that this process reads, which the writer must never replace or remove. A file is known
 * by its inode, so under any name. For the main thread. */
#pragma once

#include <sys/stat.h>

#include "kernels/base/error.h"

/* "-" is standard input, and a folder is a recipe, which stands for itself and its files. A path
 * that is NULL or leads nowhere is ignored. */
bool inputs_add(const char *path, struct error *error);
bool inputs_include(const struct stat *file);
/* The refusal to write or remove one of them. Returns false. */
bool fail_input(const char *name, struct error *error);
