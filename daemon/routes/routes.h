/* The table of routes. Each handler has its own file here. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the reply, or fails. */
typedef bool route_fn(struct exchange *exchange, struct error *error);
route_fn route_tensor, route_zarr, route_checkpoint, route_named_checkpoint, route_hub, route_info,
    route_health, route_metrics, route_openapi, route_page;

/* Passes if the server has no token, or the request has it as a bearer. */
bool require_token(const struct exchange *exchange, struct error *error);

/* A problem, with the headers that the Hub's clients read. */
void reply_hub_error(struct exchange *exchange, const struct error *error);

struct route {
    const char *path; /* one that ends in '/', but for the root, takes everything below it */
    unsigned methods;
    size_t max_body_bytes;
    /* Whether the request may go on, by its headers alone. */
    bool (*authorize)(const struct exchange *exchange, struct error *error);
    route_fn *handle;
    /* Sets the reply to any failure, in the form that this route's clients read. */
    void (*reply_error)(struct exchange *exchange, const struct error *error);
    /* The same form for a request that cannot be read, or is late. NULL for a problem. */
    const struct error_form *error_form;
    bool slash_is_optional; /* at the end of `path` */
    bool takes_any_host;    /* it holds no data, and probes come under any name */
    bool never_busy; /* is served over the connection limit too: its clients take a 503 badly */
};

/* Ends with a row of zeros. */
extern const struct route routes[];

const struct route *route_find(struct text path, struct error *error);
/* How a request is authorised and refused until its route is found, and if none is. */
const struct route *route_rules(struct text sent_path);
/* The route's methods, for an Allow header. */
const char *route_allows(const struct route *route);
