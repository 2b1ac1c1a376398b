#include "daemon/http/route.h"

#include <string.h>

bool require_token(const struct exchange *exchange, struct error *error)
{
    struct server *server = exchange->server;
    if (!server->has_token)
        return true;
    struct text credentials = exchange_header(exchange, "Authorization");
    if (text_take_prefix(&credentials, "Bearer ") && server_token_matches(server, credentials))
        return true;
    return fail(error, STATUS_UNAUTHORIZED,
                "this server needs the header 'Authorization: Bearer TOKEN', with its token");
}

static bool takes_path(const struct route *route, struct text path)
{
    if (route->takes_every_path)
        return true;
    const size_t length = strlen(route->path);
    if (length == 1 || route->path[length - 1] != '/')
        return text_equals(path, route->path);
    const size_t least = route->slash_is_optional ? length - 1 : length;
    return path.length >= least &&
           memcmp(path.data, route->path, min_u64(length, path.length)) == 0;
}

const struct route *route_fallback(const struct route *routes, struct text sent_path)
{
    static const struct route unknown = {0};
    for (const struct route *route = routes; route->path; route++)
        if (route->error_form && takes_path(route, sent_path))
            return route;
    return &unknown;
}

const struct route *route_find(const struct route *routes, struct text path, struct error *error)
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
    return route->methods & METHOD_POST ? "GET, HEAD, POST" : "GET, HEAD";
}
