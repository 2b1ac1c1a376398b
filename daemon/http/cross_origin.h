/* What web pages of other origins may do: the checks that keep them out, and the headers that let
 * them read a reply (CORS). Without --allow-origin no request is a preflight, and no origin is
 * allowed. */
#pragma once

#include "daemon/http/route.h"

/* With no token, the daemon trusts whoever can reach loopback, and a browser does so for any site.
 * This refuses a foreign Host, which a site sends after pointing its own name at 127.0.0.1 (DNS
 * rebinding), and a POST from a foreign Origin. A token or --allow-anonymous lifts both checks. */
bool cross_origin_check(const struct exchange *exchange, struct error *error);

/* The value for Access-Control-Allow-Origin, or NULL if the request names no allowed origin. */
const char *cross_origin_grant(const struct exchange *exchange);

/* Adds Vary to the reply that is set, and whatever the request's origin is granted. */
void cross_origin_add_headers(struct exchange *exchange);

/* Whether a browser is asking if it may send a request. A preflight never has the token. */
bool cross_origin_is_preflight(const struct exchange *exchange);
/* Answers preflights alike for every path, so that the page can go on to read a 401 or a 404. */
extern const struct route preflight_route;
