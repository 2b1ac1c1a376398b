/* An HTTP request from its first line to the end of its reply: admission, the body, and the route.
 * These are libmicrohttpd's callbacks; `connections` is a struct connections. */
#pragma once

#include <microhttpd.h>

void *transaction_begin(void *connections, const char *target, struct MHD_Connection *connection);
enum MHD_Result transaction_step(void *connections, struct MHD_Connection *connection,
                                 const char *url, const char *method, const char *version,
                                 const char *data, size_t *length, void **context);
void transaction_end(void *connections, struct MHD_Connection *connection, void **context,
                     enum MHD_RequestTerminationCode reason);
