/* The folder that a manifest stands for. A recipe is a folder on the disk with a manifest.json,
 * whose other files belong to that folder too. */
#pragma once

#include <limits.h>

#include "kernels/base/log.h"
#include "proto/folders/folder.h"
#include "proto/manifest/manifest.h"

#define RECIPE_MANIFEST "manifest.json"

/* The dataset of a manifest's text, or its checkpoint, in shards if it has a "shard_size".
 * `warnings` may be NULL. */
struct folder *manifest_folder(struct text text, const struct logger *warnings,
                               struct error *error);
/* Its checkpoint as the one file model.safetensors, whatever "shard_size" says. It refuses a
 * dataset. */
struct folder *manifest_single_file(struct text text, struct error *error);

/* As manifest_folder, for the path of a manifest or of a recipe, or "-" for standard input. */
struct folder *folder_load(const char *path, const struct logger *warnings, struct error *error);

/* Whether a recipe's manifest is a link out of the recipe into a hidden path. No such manifest is
 * read, since an error would quote it. */
bool recipe_manifest_is_hidden(const char *path);
#define HIDDEN_MANIFEST "is a link into a hidden path; to use it, put a copy in its place"

/* The text that such a path gives. */
struct manifest_source {
    char *text; /* for the caller to free */
    size_t length;
    char name[PATH_MAX + sizeof RECIPE_MANIFEST + 1]; /* of its file, for messages */
    bool is_recipe;
};
bool manifest_source_read(struct manifest_source *source, const char *path, struct error *error);
/* For those who take only a recipe's tensors. Without reading the static files, it checks that none
 * is named like one of the checkpoint's. */
bool recipe_check_checkpoint(const char *path, const struct manifest *manifest,
                             struct error *error);
