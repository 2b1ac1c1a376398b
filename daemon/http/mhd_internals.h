/* Everything that reaches behind libmicrohttpd's interface: its socket, its TLS session, and the
 * buffer in which it has parsed a request. A new version of the library can break only this file.
 */
#pragma once

#include <stddef.h>

#include "daemon/http/error_form.h"

struct MHD_Connection;

/* The request line, where libmicrohttpd has it in its buffer. */
struct request_line {
    const char *method, *target, *target_end, *version;
};

int bypass_socket(struct MHD_Connection *connection);

/* For a connection that it is closing: whether that is because it could not start a thread. */
bool bypass_was_never_served(int fd);

/* What libmicrohttpd has dropped from a request in silence, as a complaint; or NULL.
 * A lone NUL before a bare LF is missed: once parsed, it looks just like a CR. */
const char *bypass_find_dropped_text(struct MHD_Connection *connection,
                                     const struct request_line *line);

/* Sends "100 Continue", which any HTTP/1.1 client skips. For the connection's own thread, before
 * the reply. */
void bypass_send_interim(struct MHD_Connection *connection);

/* Replies that libmicrohttpd cannot give. They are written past it while it is sending nothing, and
 * the connection must close afterwards. */

/* A problem with its detail as the reason phrase. For the connection's own thread. */
void bypass_reply_with_cause(struct MHD_Connection *connection, const struct error *error,
                             bool with_body);
/* An error in that form, or for NULL as a problem, for a request that is not whole. For the
 * connection's own thread. */
void bypass_reply_early(struct MHD_Connection *connection, const struct error_form *form,
                        const struct error *error);
/* The same from another thread, and so only without TLS. */
void bypass_reply_on_socket(int fd, const struct error_form *form, const struct error *error);
