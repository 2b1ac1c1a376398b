/* A manifest gives keys at three levels: a tensor's own, those of the first rule that matches its
 * name and dtype, and the defaults. Each outranks the ones after it. */
#pragma once

#include <jansson.h>

#include "proto/manifest/globs.h"
#include "proto/spec/request.h"

#define MAX_RULE_MATCHES ((uint64_t)1 << 28) /* rules x tensors */

struct rule {
    const char *glob, *dtype_glob; /* either may be NULL */
    dtype_set dtypes;              /* those that it is for */
    json_t *keys;
    struct request *decoded; /* NULL until a tensor takes the rule, since it is large */
};

/* It borrows from the document. */
struct levels {
    json_t *tensors, *dataset; /* NULL if absent */
    uint64_t shard_bytes;      /* 0 for one file */
    char *metadata;            /* as read_metadata gives it; NULL if absent */
    struct request defaults;
    struct rule *rules;
    size_t rule_count;
    struct globs globs;
    uint64_t names, name_bytes; /* that have been matched */
    size_t charged;
};

/* Checks all but `tensors` and `dataset`. levels_free is due even after a failure. */
bool levels_read(struct levels *levels, json_t *document, struct error *error);
void levels_free(struct levels *levels);

/* Where a tensor's keys came from. */
struct key_sources {
    uint64_t own_keys;       /* the KEY_BIT of each that it states itself */
    const struct rule *rule; /* NULL if none matches */
    bool is_header_entry;    /* it is copied from a safetensors header */
};

/* The request for one member of `tensors`, with the keys that it inherits. Its name is its
 * `source`, if it has one. Errors name the tensor if it is at fault. */
bool levels_request(struct levels *levels, const char *name, json_t *keys, struct request *request,
                    struct key_sources *sources, struct error *error);
/* The member "stored" of keys that levels_request took, or NULL. */
json_t *levels_stored(json_t *keys);
