/* Resolved manifests, shared among the replies that read the same one. A reader of ranges asks
 * again and again, and a large manifest takes seconds to resolve, so those last used are kept.
 * Requests for the same manifest wait for one resolution. Those for others never wait. */
#pragma once

#include "daemon/http/exchange.h"
#include "proto/folders/folder.h"
#include "proto/folders/recipe/stat_snapshot.h"

/* For all of them together. If those in use leave no room, a new one gets STATUS_BUSY.
 * What the first release took must fit: 512 MiB by its count, which was up to 300 bytes less for
 * each of at most 200,000 tensors. */
#define MAX_CACHED_MANIFEST_BYTES ((size_t)576 << 20)

struct cached_manifest;

enum checkpoint_form {
    AS_MANIFEST_SAYS,
    AS_SINGLE_FILE,
};

struct cached_manifest *manifest_cache_acquire(struct text manifest, enum checkpoint_form form,
                                               struct error *error);

/* What is kept of a folder that was read from the disk. The cache frees it all, even if it was only
 * half made. */
struct cached_reading {
    struct cached_manifest *manifest; /* from manifest_cache_acquire */
    struct folder *recipe;            /* which borrows the manifest's folder */
    struct stat_snapshot watch;
};
typedef bool folder_reader(struct cached_reading *reading, const void *context,
                           struct error *error);

/* The folder of a name, as it was at some moment of this call. It is read only if it is not known,
 * or if what was watched has changed. */
struct cached_manifest *manifest_cache_acquire_named(struct text name, enum checkpoint_form form,
                                                     folder_reader *read_folder,
                                                     const void *context, struct error *error);

const struct folder *cached_folder(const struct cached_manifest *cached);
/* Hands it to the exchange, in place of any other, and gives its folder. Accepts and gives NULL. */
const struct folder *manifest_cache_hold(struct exchange *exchange, struct cached_manifest *cached);
/* Frees those that nothing has used for that long. */
void manifest_cache_expire(double idle_seconds);
