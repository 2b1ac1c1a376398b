/* An LRU cache of the folders that manifests resolve to. A large manifest takes seconds to resolve,
 * and a client that reads ranges asks for it again and again. Concurrent requests for one folder
 * wait for one load, and never delay requests for other folders. Safe from any thread. */
#pragma once

#include "proto/folders/folder.h"
#include "proto/folders/recipe/stat_snapshot.h"

/* For all entries together. If the entries in use leave too little, a new one gets STATUS_BUSY.
 * Do not lower it: the largest manifest that release 1.0 took needs nearly this much. */
#define MAX_CACHED_MANIFEST_BYTES ((size_t)576 << 20)

struct cache_entry;

struct loader {
    struct hash128 key;
    /* Makes the folder, and adds every path that it looks at to the snapshot. If the folder borrows
     * from another entry, the loader acquires that entry into *borrowed, and the cache releases it.
     */
    struct folder *(*load)(const void *context, struct stat_snapshot *snapshot,
                           struct cache_entry **borrowed, struct error *error);
    const void *context;
};

/* The key's folder as it was at some moment of this call, or NULL. It is loaded only if it is not
 * cached, or if a path of its snapshot has changed. Sets *held, which keeps the folder until
 * manifest_cache_release, or to NULL on failure. */
const struct folder *manifest_cache_acquire(const struct loader *loader, struct cache_entry **held,
                                            struct error *error);
void manifest_cache_release(struct cache_entry *entry); /* accepts NULL */
/* Frees the entries that nothing has used for that long. */
void manifest_cache_expire(double idle_seconds);
