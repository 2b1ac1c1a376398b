/* One safetensors file that holds a run of a manifest's tensors: a shard, or the whole checkpoint.
 */
#pragma once

#include "proto/formats/file.h"
#include "proto/manifest/manifest.h"

/* Any number of outputs may read it, all on one engine. The tensors outlive it. */
struct shard {
    const struct manifest_tensor *tensors;
    size_t count;
    struct buffer header;
    uint64_t *offsets;       /* in the file, of each tensor and of the end */
    struct hash128 identity; /* an output adds what depends on its devices */
    /* The identity with that added. A device that matters to it is always picked alike, so the
     * first output finds it for all. */
    _Atomic(struct hash128 *) *on_devices;
    size_t held_bytes; /* of memory, which the job that made it was charged */
};

/* `metadata` is as a manifest has it. On failure there is nothing to free. */
bool shard_create(struct shard *shard, const struct manifest_tensor *tensors, size_t count,
                  const char *metadata, struct error *error);
void shard_free(struct shard *shard);

/* Fails if a tensor's device is absent. */
struct file *shard_output(const struct shard *shard, struct engine *engine, struct error *error);
