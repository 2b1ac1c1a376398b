/* Clients that cannot be served for want of a descriptor, a thread or memory. */
#pragma once

#include "kernels/base/error.h"

/* Logs the cause, at most once a second. Safe from any thread. */
void overload_log(const struct error *error);

/* Call it when accept has failed. If descriptors or memory ran out, the client stays in the backlog
 * and the listener stays ready, so this logs the cause and sleeps briefly. */
void overload_back_off(void);

/* Ends a new connection on which a refusal has been sent. It first reads the request, since unread
 * bytes would reset the connection ahead of the refusal. That may take some milliseconds. The
 * descriptor stays open. */
void overload_hang_up(int fd);
