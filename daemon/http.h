/* The HTTP server: libmicrohttpd, with a thread for each connection. */
#pragma once

#include "daemon/listener.h"
#include "daemon/server.h"

struct MHD_Daemon;

/* Takes the listener's descriptor. */
struct MHD_Daemon *http_start(struct server *server, struct listener *listener, struct error *error);
/* Cuts whatever is in flight. Accepts NULL. */
void http_stop(struct MHD_Daemon *daemon);
