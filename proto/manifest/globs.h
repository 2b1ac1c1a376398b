/* Globs, as fnmatch with no flags takes them in the C locale. */
#pragma once

#include "kernels/base/dtype.h"
#include "kernels/base/error.h"

/* fnmatch cannot be cancelled, and may read the entire glob for each '[' and each byte of a name.
 * Within these limits, a call takes at most about 2^28 steps. */
#define MAX_GLOB_BYTES 4096
#define MAX_GLOB_BRACKETS 64

/* A glob or a name. `pairs` has a hashed bit for each two adjacent literal bytes. A name that lacks
 * one of a glob's bits cannot match, which saves most calls of fnmatch when there are many rules.
 */
struct glob_text {
    const char *text; /* borrowed */
    uint64_t pairs[2];
};

/* `key` is named in the error, if the text is over a limit. */
bool glob_of_pattern(struct glob_text *glob, const char *text, const char *key,
                     struct error *error);
struct glob_text glob_of_name(const char *name);

/* False only if the job was stopped. */
bool glob_match(const struct glob_text *glob, const struct glob_text *name, bool *matches,
                struct error *error);
