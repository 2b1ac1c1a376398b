/* Limits on a request's head, and checks that its end is not in doubt. */
#pragma once

#include "daemon/http/exchange.h"

/* libmicrohttpd keeps a request's head, its index and the reply's head in one pool of 32 KiB. When
 * the pool runs out it often hangs up with no status, so our limit is lower. */
#define MAX_HEAD_BYTES ((size_t)24 << 10)
#define HEAD_ENTRY_BYTES 64 /* what each header, cookie and query key counts besides its text */

/* The first is for a target that libmicrohttpd has yet to parse. */
bool framing_target_fits(const char *target, struct error *error);
bool framing_head_fits(struct MHD_Connection *connection, struct error *error);

/* Refuses a request whose end a proxy could see elsewhere, or that holds a NUL. libmicrohttpd
 * before 1.0 lets both through. The connection must close after a refusal. */
bool framing_check(struct MHD_Connection *connection, const char *method, size_t target_length,
                   const char *version, struct error *error);
