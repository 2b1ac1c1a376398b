/* Clients that cannot be served for want of a descriptor, a thread or memory. They get a 503, and
 * the log gets a line. */
#pragma once

#include "kernels/base/error.h"

/* Logs why a request is refused, at most once a second. Safe from any thread. */
void log_shortage(const struct error *error);

/* Keeps a descriptor aside, with which to refuse a client when there are none left. */
void reserve_descriptor(void);

/* Sends a refusal on a connection that has had no other reply. */
typedef void refusal_fn(void *context, int fd, const struct error *error);

/* Logs the error, refuses, and reads what the client has sent: closing a socket with unread bytes
 * would reset the connection ahead of the refusal. It may take some milliseconds. */
void refuse_client(int fd, const struct error *error, refusal_fn *refuse, void *context);
/* For the main thread, after accept has failed: refuses the waiting client if descriptors ran out.
 */
void refuse_waiting_client(int listener, refusal_fn *refuse, void *context);
