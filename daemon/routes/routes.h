/* The table of routes. Each handler has its own file here. */
#pragma once

#include "daemon/http/route.h"

/* Of --listen, and of --s3-listen. */
extern const struct route routes[], s3_routes[];
/* Tells an S3 client at the root of --listen where to go. */
extern const struct route stray_s3_route;

route_fn route_tensor, route_zarr, route_checkpoint, route_named_checkpoint, route_hub, route_info,
    route_health, route_metrics, route_openapi, route_page;

/* A problem, with the headers that the Hub's clients read. */
void reply_hub_error(struct exchange *exchange, const struct error *error);

/* Gives an error that is set its code in S3's or the Hub's protocol. Returns false. */
static inline bool error_set_code(struct error *error, const char *code)
{
    error->code = code;
    return false;
}

/* A key of a spec as a JSON Schema, and an object with every key's schema and description. Each is
 * NULL if memory ran out. */
json_t *key_schema(enum key key);
json_t *key_schemas(void);
