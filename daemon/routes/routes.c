#include "daemon/routes/routes.h"

#include <string.h>

#include "daemon/http/cross_origin.h"
#include "daemon/routes/s3/s3.h"
#include "daemon/routes/s3/xml.h"
#include "proto/manifest/manifest.h"

#define READ (METHOD_GET | METHOD_HEAD)

static bool allow_anyone(const struct exchange *exchange, struct error *error)
{
    (void)exchange;
    (void)error;
    return true;
}

bool require_token(const struct exchange *exchange, struct error *error)
{
    struct server *server = exchange->server;
    if (!server->has_token)
        return true;
    struct text credentials = exchange_header(exchange, "Authorization");
    pthread_mutex_lock(&server->token_lock);
    const bool matches = text_take_prefix(&credentials, "Bearer ") &&
                         token_matches(&server->token, text_trim(credentials));
    pthread_mutex_unlock(&server->token_lock);
    if (matches)
        return true;
    return fail(error, STATUS_UNAUTHORIZED,
                "this server needs the header 'Authorization: Bearer TOKEN', with its token");
}

/* zarr-python shows only the status line, so what is wrong with a spec goes there too. A page
 * of another origin needs headers that such a reply lacks. */
static void reply_zarr_error(struct exchange *exchange, const struct error *error)
{
    const bool is_about_spec = error->field[0] || error->status == STATUS_INVALID;
    if (is_about_spec && !cross_origin_grant(exchange))
        reply_problem_with_cause(exchange, error);
    else
        reply_problem(exchange, error);
}

const struct route routes[] = {
    {
        .path = "/v1/tensor",
        .methods = READ | METHOD_POST,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_tensor,
        .reply_error = reply_problem,
    },
    {
        .path = "/v1/zarr/",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_zarr,
        .reply_error = reply_zarr_error,
        .never_busy = true,
    },
    {
        .path = "/v1/s3/",
        .slash_is_optional = true,
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = authorize_s3,
        .handle = route_s3,
        .reply_error = reply_s3_error,
        .error_form = &s3_error_form,
    },
    {
        .path = "/v1/checkpoint",
        .methods = METHOD_POST,
        .max_body_bytes = MAX_MANIFEST_BYTES,
        .authorize = require_token,
        .handle = route_checkpoint,
        .reply_error = reply_problem,
    },
    {
        .path = "/v1/checkpoints/",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_named_checkpoint,
        .reply_error = reply_problem,
    },
    {
        .path = "/v1/hub/",
        .methods = READ | METHOD_POST,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_hub,
        .reply_error = reply_hub_error,
    },
    {
        .path = "/v1/info",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_info,
        .reply_error = reply_problem,
    },
    {
        .path = "/v1/openapi.json",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_openapi,
        .reply_error = reply_problem,
    },
    {
        .path = "/healthz",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = allow_anyone,
        .handle = route_health,
        .takes_any_host = true,
        .reply_error = reply_problem,
        .never_busy = true,
    },
    {
        .path = "/metrics",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = require_token,
        .handle = route_metrics,
        .reply_error = reply_problem,
        .never_busy = true,
    },
    {
        .path = "/",
        .methods = READ,
        .max_body_bytes = MAX_BODY_BYTES,
        .authorize = allow_anyone, /* it holds no data, and asks for the token itself */
        .handle = route_page,
        .reply_error = reply_problem,
    },
    {0},
};
_Static_assert(COUNT_OF(routes) <= ROUTE_SHARE, "each route needs a place in the metrics");

static bool takes_path(const struct route *route, struct text path)
{
    const size_t length = strlen(route->path);
    if (length == 1 || route->path[length - 1] != '/')
        return text_equals(path, route->path);
    const size_t least = route->slash_is_optional ? length - 1 : length;
    return path.length >= least &&
           memcmp(path.data, route->path, min_u64(length, path.length)) == 0;
}

const struct route *route_rules(struct text sent_path)
{
    static const struct route unknown = {.authorize = require_token, .reply_error = reply_problem};
    for (const struct route *route = routes; route->path; route++)
        if (route->error_form && takes_path(route, sent_path))
            return route;
    return &unknown;
}

const struct route *route_find(struct text path, struct error *error)
{
    for (const struct route *route = routes; route->path; route++)
        if (takes_path(route, path))
            return route;
    fail(error, STATUS_NOT_FOUND, QUOTED " is not a route; the routes are ", QUOTE(path));
    for (const struct route *route = routes; route->path; route++)
        error_list(error, route->path);
    return NULL;
}

const char *route_allows(const struct route *route)
{
    if (route->methods == METHOD_POST)
        return "POST";
    return route->methods == READ ? "GET, HEAD" : "GET, HEAD, POST";
}
