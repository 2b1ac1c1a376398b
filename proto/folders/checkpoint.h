/* A manifest's tensors as a folder: STEM.safetensors, or its shards and their index. */
#pragma once

#include "proto/folders/folder.h"
#include "proto/manifest/manifest.h"

/* With a `shard_bytes` of 0 it is one file. Otherwise each shard has at most that much data, unless
 * one tensor alone is larger, and the index is the last file. It takes the manifest and leaves that
 * zeroed, even if it fails. */
struct folder *checkpoint_folder(struct manifest *manifest, struct text stem, uint64_t shard_bytes,
                                 struct error *error);

/* Of a folder that checkpoint_folder made. */
const struct manifest *checkpoint_manifest(const struct folder *folder);

/* Whether the folder of the stem "model" and the manifest's own shard size would have this file. */
bool checkpoint_has_file(const struct manifest *manifest, const char *name);
