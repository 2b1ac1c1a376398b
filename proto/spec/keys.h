/* A spec's keys: their names, and how each reads its value. Every decoder feeds request_set, so
 * they cannot disagree. */
#pragma once

#include "proto/spec/text.h"

struct request;

/* The distributions' parameters follow, in the order of enum param. */
enum key {
    KEY_SHAPE,
    KEY_DTYPE,
    KEY_DIST,
    KEY_SEED,
    KEY_STREAM,
    KEY_NAME,
    KEY_SEED_BYTES,
    KEY_GENERATOR,
    KEY_SLICE,
    KEY_ORDER,
    KEY_FORMAT,
    KEY_DEVICE,
    KEY_GPU,
    KEY_FIRST_PARAM,
    KEY_COUNT = KEY_FIRST_PARAM + PARAM_COUNT
};

#define KEY_OF_PARAM(param) ((enum key)(KEY_FIRST_PARAM + (int)(param)))

typedef uint128 key_set;
#define KEY_BIT(key) ((key_set)1 << (key))
static_assert(KEY_COUNT <= 8 * sizeof(key_set), "too many keys for a key_set");

const struct key_info *key_info(enum key key);
/* A key that is not a parameter gets the syntax that is most like its own. */
enum param_syntax key_syntax(enum key key);
bool key_find(struct text name, enum key *key, struct error *error);
/* The error of key_find, where the names in `extras` are valid too. A NULL ends them. */
bool fail_unknown_key(struct text name, const char *const *extras, struct error *error);

/* The value holds no NUL. */
bool request_set(struct request *request, enum key key, struct text value, struct error *error);
/* For a value that arrived as a float64. */
bool request_set_real(struct request *request, enum key key, double value, struct error *error);
