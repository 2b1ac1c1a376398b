/* One client of the share socket: its messages and its buffers. */
#pragma once

#include "daemon/core/server.h"

/* Answers messages until the client hangs up, then frees its buffers. */
void peer_serve(struct server *server, int fd);
void peer_refuse(int fd, const struct error *error);
