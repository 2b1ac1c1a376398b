/* The HTTP server: libmicrohttpd, with a thread for each connection. For the main thread only. */
#pragma once

#include "daemon/connections.h"
#include "daemon/listener.h"

/* Starts as all zeros. */
struct http {
    struct MHD_Daemon *daemon;
    struct listener *listener;
    struct connections connections;
    char *certificate, *key;
};

bool http_start(struct http *http, struct server *server, struct listener *listener,
                struct error *error);
/* Refuses new connections from now on. */
void http_quiesce(struct http *http);
/* Cuts whatever is in flight. */
void http_stop(struct http *http);
