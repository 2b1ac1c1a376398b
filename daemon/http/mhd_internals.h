/* Everything that reaches behind libmicrohttpd's interface: its socket, its TLS session, and the
 * buffer in which it has parsed a request. A new version of the library can break only this file.
 */
#pragma once

#include "daemon/http/exchange.h"

int mhd_socket(struct MHD_Connection *connection);

/* For a socket that libmicrohttpd is closing: whether the cause is that no thread could start. */
bool mhd_was_never_served(int fd);

/* Releases before 1.0 cut a line at a NUL, and append a folded line to the header's name. Either
 * can hide a Content-Length, and so smuggle a request. This says whether the head had such a line.
 * `method` and `version` are the pointers that the request handler got. */
bool mhd_has_dropped_text(struct MHD_Connection *connection, const char *method,
                          size_t target_length, const char *version);

/* Sends "100 Continue", which any HTTP/1.1 client skips. For the connection's own thread, before
 * the reply. */
void mhd_send_interim(struct MHD_Connection *connection);

/* Replies that libmicrohttpd cannot give. They go directly to the socket while it is idle, and
 * the connection must close afterwards. A result is the length of the body. */

/* A problem with its detail as the reason phrase. For the connection's own thread. */
size_t mhd_reply_with_cause(struct MHD_Connection *connection, const struct error *error,
                            bool with_body);
/* An error for a request that has not fully arrived. A NULL form means a problem. For the
 * connection's own thread. */
size_t mhd_reply_early(struct MHD_Connection *connection, const struct error_form *form,
                       const struct error *error);
/* The same from another thread, and so only without TLS. */
void mhd_reply_on_socket(int fd, const struct error_form *form, const struct error *error);
