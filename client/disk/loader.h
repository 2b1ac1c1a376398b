/* Loads a command's manifest: from a file or a recipe, from the files of a real model, or from
 * both. */
#pragma once

#include "proto/folders/recipe/recipe.h"
#include "proto/formats/stored.h"
#include "proto/manifest/resolver.h"

struct loader {
    struct resolver resolver;
    const char *path;
    struct manifest_source source;
};

/* Reads the defaults and the rules, and refuses a dataset. The path is "-" for standard input, or
 * NULL for none. It must outlive the loader. loader_close is due even after a failure, and accepts
 * a zeroed loader. */
bool loader_open(struct loader *loader, const char *path, struct error *error);
/* The manifest's own tensors, and those of other names in `like`: a safetensors file, an index of
 * shards, or NULL. It prints the warnings on standard error. */
bool loader_load(struct loader *loader, const char *like, struct manifest *manifest,
                 struct error *error);
/* The tensors of one header. It may be called again, and leaves the warnings to resolver_warn. */
bool loader_load_list(struct loader *loader, const struct safetensors_list *list,
                      struct manifest *manifest, struct error *error);
/* The members of the manifest's "metadata" that a header lacks, or NULL if memory ran out. */
json_t *loader_lacking_metadata(const struct loader *loader, const struct safetensors_list *list);
void loader_close(struct loader *loader);
