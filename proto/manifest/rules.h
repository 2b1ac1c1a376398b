/* A tensor's own keys outrank those of the first rule that matches its name and dtype, which
 * outrank the defaults. */
#pragma once

#include <jansson.h>

#include "kernels/base/arena.h"
#include "proto/manifest/globs.h"
#include "proto/spec/request.h"

#define MAX_RULE_MATCHES ((uint64_t)1 << 28) /* rules x tensors */

struct rule {
    struct glob_text glob;  /* "*" if the rule has only match_dtype */
    const char *dtype_glob; /* or NULL */
    dtype_set dtypes;       /* those that the rule is for */
    json_t *keys;
    struct request *decoded; /* NULL until a tensor takes the rule, since a request is large */
};

/* A manifest's sections, with its defaults and rules decoded. Borrows from the document. */
struct rules {
    json_t *tensors, *dataset; /* NULL if absent */
    json_t *include;           /* which read_include accepts; NULL if absent */
    const char **subfolders;   /* what read_include makes of it */
    uint64_t shard_bytes;      /* 0 for one file */
    char *metadata;            /* as read_metadata gives it; NULL if absent */
    struct request defaults;
    struct rule *list;
    size_t count;
    uint64_t glob_bytes;
    uint64_t names, name_bytes; /* that have been matched */
    struct arena arena;
};

/* Checks all but `tensors` and `dataset`. Call rules_free even after a failure. */
bool rules_read(struct rules *rules, json_t *document, struct error *error);
void rules_free(struct rules *rules);

/* Where a tensor's keys came from. */
struct key_sources {
    key_set own_keys;        /* the KEY_BIT of each key that the tensor states */
    const struct rule *rule; /* NULL if none matches */
    bool is_header_entry;    /* the keys are copied from a safetensors header */
};

/* The request for one member of `tensors`, with the inherited keys. The request is named after the
 * tensor's `source`, if there is one. An error names the tensor if the tensor is at fault. */
bool rules_request(struct rules *rules, const char *name, json_t *keys, struct request *request,
                   struct key_sources *sources, struct error *error);
/* A member such as "stored", of keys that rules_request took; or NULL. */
json_t *rules_member(json_t *keys, const char *name);
bool rules_transposed(json_t *keys, bool *is_transposed, struct error *error);
