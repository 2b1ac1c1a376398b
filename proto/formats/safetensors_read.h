/* Reads the header of a safetensors file. It takes and refuses what the safetensors library does.
 */
#pragma once

#include <jansson.h>

#include "proto/formats/json_scan.h"
#include "proto/formats/stored_tensor.h"

struct safetensors_item {
    const char *name;       /* may hold ENCODED_NUL */
    const char *type;       /* one that the library knows */
    struct json_scan shape; /* parsed again when wanted, since few axes are in use */
    uint64_t bits;          /* as the type and shape have it; UINT64_MAX if that overflows */
    uint64_t begin, end;    /* its bytes, counted from the header's end */
};

/* The items are in the order of their data, which they tile. */
struct safetensors_list {
    struct safetensors_item *items;
    size_t count;
    uint64_t data_bytes;
    char *names;
    struct text metadata; /* the JSON of __metadata__; NULL data if there is none */
};

/* These two look at a file's first bytes. The length is that of the whole header. */
bool safetensors_begins(struct text prefix);
bool safetensors_header_length(struct text prefix, size_t *length, struct error *error);

/* Takes a header of that length, which must outlive the list. A damaged one is STATUS_INVALID. Free
 * the list even after a failure. */
bool safetensors_list(struct text header, struct safetensors_list *list, struct error *error);
void safetensors_list_free(struct safetensors_list *list);
struct stored_tensor safetensors_tensor(const struct safetensors_item *item);

/* The list as a manifest's `tensors`. Fails on a name or a rank that no manifest can have. */
json_t *safetensors_json(const struct safetensors_list *list, struct error *error);
