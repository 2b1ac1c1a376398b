#include "daemon/http/cross_origin.h"

#include <arpa/inet.h>
#include <limits.h>
#include <microhttpd.h>
#include <string.h>
#include <unistd.h>

/* The * takes the rest, such as those of S3's clients. It never covers Authorization. */
#define REQUEST_HEADERS                                                                            \
    "Authorization, Content-Type, Range, If-Match, If-None-Match, If-Range, If-Modified-Since, "   \
    "If-Unmodified-Since, *"
/* Every header that the routes send, except those that a page may always read. */
#define REPLY_HEADERS                                                                              \
    "Tensor-Shape, Tensor-Dtype, Tensor-Device, Tensor-Seed, Tensor-Warning, Content-Location, "   \
    "Content-Range, Accept-Ranges, ETag, Date, Allow, Retry-After, WWW-Authenticate, "             \
    "Content-Disposition, Content-Encoding, X-Repo-Commit, X-Error-Code, X-Error-Message, "        \
    "Link, x-amz-mp-parts-count, X-Content-Type-Options"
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

/* The host of HOST, HOST:PORT or [IPV6]:PORT, with no final dot. */
static struct text host_of(struct text authority)
{
    struct text host = text_of("");
    const bool is_ipv6 = text_take_prefix(&authority, "[");
    text_split(&authority, is_ipv6 ? "]" : ":", &host);
    text_take_suffix(&host, ".");
    return host;
}

static bool is_address(struct text host)
{
    char digits[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;
    if (host.length >= sizeof digits)
        return false;
    memcpy(digits, host.data, host.length);
    return inet_pton(AF_INET, digits, &address) == 1 || inet_pton(AF_INET6, digits, &address) == 1;
}

/* `address` is an option's value, or NULL. */
static bool is_host_of(const char *address, struct text host)
{
    if (!address)
        return false;
    struct text own = text_of(address);
    text_take_prefix(&own, "http://");
    own = host_of(own);
    return own.length == host.length && same_letters(own.data, host.data, host.length);
}

/* Whether no site's DNS can give this name to the daemon. RFC 6761 reserves *.localhost. */
static bool is_own_host(const struct server *server, struct text host)
{
    if (is_address(host) || text_is(host, "localhost") || text_take_suffix(&host, ".localhost"))
        return true;
    char name[HOST_NAME_MAX + 1] = "";
    if (gethostname(name, sizeof name) == 0 && text_is(host, name))
        return true;
    name[strcspn(name, ".")] = '\0';
    return text_is(host, name) || is_host_of(server->options.listen, host) ||
           is_host_of(server->options.s3_listen, host);
}

static bool fail_host(const struct server *server, struct text authority, struct error *error)
{
    struct text parent = host_of(authority), label;
    text_split(&parent, ".", &label);
    const bool may_name_bucket = parent.length > 0 && is_own_host(server, parent);
    return fail(error, STATUS_FORBIDDEN,
                "this server has no token, so it answers only to an address, localhost or its "
                "host's name; to serve " QUOTED ", start it with a token or --allow-anonymous%s",
                QUOTE(authority),
                may_name_bucket ? ". An S3 client must use path-style addressing" : "");
}

static bool is_same_origin(struct text origin, struct text authority)
{
    const bool is_web =
        text_take_prefix(&origin, "http://") || text_take_prefix(&origin, "https://");
    return is_web && authority.data && text_order(origin, authority) == 0;
}

bool cross_origin_check(const struct exchange *exchange, struct error *error)
{
    const struct server *server = exchange->server;
    if (server->has_token || server->options.allow_anonymous)
        return true;
    /* A browser always sends Host, and cannot reach a Unix socket. */
    const struct text authority = exchange_header(exchange, "Host");
    if (authority.length > 0 && !listener_is_unix(&exchange->endpoint->listener) &&
        !is_own_host(server, host_of(authority)))
        return fail_host(server, authority, error);
    const struct text origin = exchange_header(exchange, "Origin");
    if (exchange->method == METHOD_POST && origin.data && !is_same_origin(origin, authority) &&
        !cross_origin_grant(exchange))
        return fail(error, STATUS_FORBIDDEN,
                    "a page of " QUOTED " may post only if this server's --allow-origin names it",
                    QUOTE(origin));
    return true;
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
    .never_busy = true, /* or the page could not read the 503 that follows */
};
