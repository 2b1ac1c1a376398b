/* A row of the table of routes, and the search in that table. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the reply, or fails. */
typedef bool route_fn(struct exchange *exchange, struct error *error);

/* A table ends with a row of zeros. Only the first three fields are required. */
struct route {
    const char *path; /* if it ends in '/' and is not the root, it takes every path below it */
    unsigned methods;
    route_fn *handle;
    size_t max_body_bytes; /* by default MAX_BODY_BYTES */
    /* Whether the request may go on, by its headers alone. By default require_token. */
    bool (*authorize)(const struct exchange *exchange, struct error *error);
    /* Sets the reply to any failure. By default reply_problem. */
    void (*reply_error)(struct exchange *exchange, const struct error *error);
    /* For a request that cannot be read, or is late. By default a problem. */
    const struct error_form *error_form;
    bool slash_is_optional; /* at the end of `path` */
    bool takes_every_path;
    bool takes_any_host; /* it holds no data, and probes come under any name */
    bool never_busy;     /* is served over the connection limit too: its clients take a 503 badly */
};

/* Passes if the server has no token, or the request has it as a bearer. */
bool require_token(const struct exchange *exchange, struct error *error);

const struct route *route_find(const struct route *routes, struct text path, struct error *error);
/* The route that authorises and refuses a request until route_find has found one, and if it finds
 * none. Never NULL. */
const struct route *route_fallback(const struct route *routes, struct text sent_path);
/* The route's methods, for an Allow header. */
const char *route_allows(const struct route *route);
