/* The members of a manifest that hold no keys of a spec: "shard_size", "metadata", "include", and a
 * tensor's "stored". docs/models.md describes them. */
#pragma once

#include <jansson.h>

#include "kernels/base/arena.h"
#include "kernels/core/plan.h"
#include "proto/formats/stored.h"
#include "proto/spec/text.h"

#define MAX_METADATA_BYTES ((size_t)8 << 20) /* even as escapes, it fits a header */
#define MAX_INCLUDES 1000
#define MAX_INCLUDE_BYTES 512 /* of one path. With a file's name, it fits a struct file_path */

/* Sets found[k] to the object's member names[k], or to NULL if that is absent or null. Letter case
 * and spaces do not count, as in a spec. Any other member is an error, in which `what` names the
 * object. */
bool find_members(json_t *object, const char *what, const char *const *names, size_t count,
                  json_t **found, struct error *error);

/* A whole number, which may also be a real or text. */
bool read_count(const json_t *value, const char *key, uint64_t least, uint64_t most,
                uint64_t *count, struct error *error);
/* A number of bytes, or a size such as "5GB". */
bool read_size(const json_t *size, const char *key, uint64_t *bytes, struct error *error);
/* The JSON text of a header's __metadata__, for the caller to free; or NULL. */
char *read_metadata(json_t *metadata, struct error *error);
/* The paths of "include", as an array that ends with NULL; or NULL. Each is there once, and has no
 * part that is empty or starts with a dot. */
const char **read_include(const json_t *list, struct arena *arena, struct error *error);
/* The dtype and the shape under which a header is to declare the plan's bytes. */
bool read_stored(json_t *keys, const struct plan *plan, struct stored_tensor *stored,
                 struct error *error);
