#include "daemon/http/cross_origin.h"

#include <microhttpd.h>

/* The * takes the rest, such as those of S3's clients. It never covers Authorization. */
#define REQUEST_HEADERS                                                                            \
    "Authorization, Content-Type, Range, If-Match, If-None-Match, If-Range, If-Modified-Since, "   \
    "If-Unmodified-Since, *"
/* All that the routes send, but for those that a page may always read. */
#define REPLY_HEADERS                                                                              \
    "Tensor-Shape, Tensor-Dtype, Tensor-Device, Tensor-Seed, Tensor-Warning, Content-Location, "   \
    "Content-Range, Accept-Ranges, ETag, Date, Allow, Retry-After, WWW-Authenticate, "             \
    "X-Repo-Commit, X-Error-Code, X-Error-Message, x-amz-mp-parts-count"
#define PREFLIGHT_LIFE_S "600"

static bool is_on(const struct exchange *exchange)
{
    return exchange->server->options.origins.count > 0;
}

const char *cross_origin_grant(const struct exchange *exchange)
{
    if (!is_on(exchange))
        return NULL;
    const struct text origin = exchange_header(exchange, "Origin");
    return origin.data ? origins_find(&exchange->server->options.origins, origin) : NULL;
}

void cross_origin_add_headers(struct exchange *exchange)
{
    reply_header(exchange, "Vary", is_on(exchange) ? "Accept, Origin" : "Accept");
    const char *grant = cross_origin_grant(exchange);
    if (!grant)
        return;
    reply_header(exchange, "Access-Control-Allow-Origin", grant);
    reply_header(exchange, "Access-Control-Expose-Headers", REPLY_HEADERS);
}

bool cross_origin_is_preflight(const struct exchange *exchange)
{
    return exchange->method == METHOD_OPTIONS && is_on(exchange) &&
           exchange_header(exchange, "Origin").data &&
           exchange_header(exchange, "Access-Control-Request-Method").data;
}

static bool require_allowed_origin(const struct exchange *exchange, struct error *error)
{
    const struct text origin = exchange_header(exchange, "Origin");
    return cross_origin_grant(exchange) ||
           fail(error, STATUS_FORBIDDEN, QUOTED " is not in this server's --allow-origin",
                QUOTE(origin));
}

static bool answer_preflight(struct exchange *exchange, struct error *error)
{
    exchange->status = MHD_HTTP_NO_CONTENT;
    exchange->response = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    reply_header(exchange, "Access-Control-Allow-Methods", "GET, HEAD, POST");
    reply_header(exchange, "Access-Control-Allow-Headers", REQUEST_HEADERS);
    reply_header(exchange, "Access-Control-Max-Age", PREFLIGHT_LIFE_S);
    return exchange->response || fail_memory(error);
}

const struct route preflight_route = {
    .path = "a preflight",
    .methods = METHOD_OPTIONS,
    .authorize = require_allowed_origin,
    .handle = answer_preflight,
    .reply_error = reply_problem,
    .never_busy = true, /* or the page could not read the 503 that follows */
};
