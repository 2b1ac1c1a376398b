/* Checks an index of shards against what the shards were found to hold. */
#pragma once

#include <jansson.h>

#include "client/verify/findings.h"

/* Starts as all zeros. */
struct shard_index {
    const char *path;
    json_t *document;
    json_t *places; /* the path of each tensor's shard, by its name */
    json_t *shards; /* the path of each shard, by its name in the index */
};

/* Adds a file to `paths`, once however its folder is spelled. Returns the JSON string of its first
 * spelling, or NULL if memory is short. */
json_t *add_shard_path(json_t *paths, const char *path);

/* Adds the path of each shard to `paths`, an object used as an ordered set. A damaged index is a
 * mismatch, and lists what can be made out. */
bool index_read(struct shard_index *index, const char *path, json_t *paths,
                struct findings *findings, struct error *error);
void index_free(struct shard_index *index);

/* `found` has the path of the file that held each tensor. `read` has the paths of the files whose
 * headers were read: the others have been reported, and say nothing about the index. */
void index_check_places(const struct shard_index *index, json_t *found, const json_t *read,
                        struct findings *findings);
void index_check_size(const struct shard_index *index, uint64_t data_bytes,
                      struct findings *findings);
