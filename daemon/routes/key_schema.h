/* The keys of a spec as JSON Schemas, for /v1/info and /v1/openapi.json. */
#pragma once

#include <jansson.h>

#include "proto/spec/keys.h"

/* Each gives NULL if memory ran out. */
json_t *key_schema(enum key key);
/* An object with every key's schema, and its help as the description. */
json_t *key_schemas(void);
