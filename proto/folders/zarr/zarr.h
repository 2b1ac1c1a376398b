/* A tensor as a read-only Zarr v3 group, with the one array `tensor`. Its files are each chunk
 * (tensor/c/I/J), then tensor/zarr.json and zarr.json. */
#pragma once

#include "proto/folders/folder.h"

#define MAX_CHUNK_BYTES ((uint64_t)256 << 20)

/* The folder of a SPEC that is already percent-decoded, or NULL. It fails now for whatever would
 * make a chunk fail: a device that the engine lacks, or a size over `max_reply_bytes`. */
struct folder *zarr_folder(struct text spec, struct engine *engine, uint64_t max_reply_bytes,
                           struct error *error);

/* Whether any spec at all has such a file. */
bool zarr_may_have(struct text path);
/* The one entry that a listing of this path shows, or NULL if the path is no folder. */
const char *zarr_listed_entry(struct text path);
