/* Parses JSON into memory that is charged to the job before it is taken, and freed all at once.
 *
 * jansson ignores some failed allocations: it goes on with a token cut short, or trips an
 * assertion. So the allocator never returns NULL to jansson, and leaves by longjmp instead. */
#pragma once

#include <jansson.h>

#include "kernels/base/arena.h"
#include "proto/spec/text.h"

/* `root` is for reading only: neither change it, nor keep or drop a reference into it. */
struct json_tree {
    json_t *root;
    struct arena arena;
};

/* Parses the segments as one text, with jansson's `flags` and JSON_REJECT_DUPLICATES. False if
 * memory ran out or the job was stopped. If the text is not JSON, the result is true, with a NULL
 * root and a cause. Call json_tree_free in any case. */
bool json_tree_load(struct json_tree *tree, const struct text *segments, size_t count, size_t flags,
                    json_error_t *cause, struct error *error);
void json_tree_free(struct json_tree *tree);
