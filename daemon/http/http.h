/* The HTTP server: libmicrohttpd, with a thread for each connection. */
#pragma once

#include <microhttpd.h>

#include "daemon/http/connections.h"
#include "daemon/http/route.h"

enum {
    MAIN_ENDPOINT,
    S3_ENDPOINT,
    ENDPOINT_COUNT
};

/* The caller sets each endpoint's listener, routes, stray_s3_route and metrics_route. The rest
 * starts as zeros. An endpoint whose listener is closed is not served. */
struct http {
    struct endpoint endpoints[ENDPOINT_COUNT];
    struct connections connections;
};

/* http.c, for the main thread only. That thread accepts the clients, because libmicrohttpd at its
 * own limit would reset clients that could wait. */
bool http_start(struct http *http, struct server *server, struct error *error);
bool http_can_accept(const struct http *http);
/* Takes a client that is waiting on the endpoint's listener. */
void http_accept(const struct endpoint *endpoint);
void http_stop_listening(struct http *http);
/* Cuts whatever is in flight. */
void http_stop(struct http *http);

/* transaction.c: libmicrohttpd's callbacks for a request. */
void *transaction_begin(void *context, const char *target, struct MHD_Connection *connection);
enum MHD_Result transaction_step(void *unused, struct MHD_Connection *connection, const char *url,
                                 const char *method, const char *version, const char *data,
                                 size_t *length, void **context);
void transaction_end(void *unused, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode reason);
/* For a connection that has closed. libmicrohttpd skips transaction_end if it has no memory for
 * a request's query keys. */
void transaction_abandon(struct connection *connection);
