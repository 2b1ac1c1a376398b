/* Finds the first of many globs that matches a name, as fnmatch with no flags would in the C
 * locale. The globs are compiled once, into one automaton that takes a step for each byte of a name
 * and each 64 bytes of the globs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/error.h"

#define NO_GLOB SIZE_MAX

/* Starts as all zeros. */
struct globs {
    size_t count;
    uint64_t weight; /* what a byte of a name costs, in bytes of ordinary globs */

    struct glob_block *blocks;
    size_t block_capacity, state_count;
    struct odd_glob *odd; /* the last one first */
    uint64_t bracket_steps;
    size_t charged;
};

/* They are numbered from 0. The glob's text outlives the set. */
bool globs_add(struct globs *globs, const char *glob, struct error *error);
/* Gives NO_GLOB if none matches. The name has at most MAX_NAME_BYTES. */
bool globs_match(const struct globs *globs, const char *name, size_t *first, struct error *error);
/* The same among the globs whose numbers the filter lets pass. */
struct glob_filter {
    bool (*passes)(const void *context, size_t number);
    const void *context;
};
bool globs_match_among(const struct globs *globs, const char *name, struct glob_filter filter,
                       size_t *first, struct error *error);
void globs_free(struct globs *globs);
