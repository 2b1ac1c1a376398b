#pragma once

#include "daemon/exchange.h"

/* The request line, where libmicrohttpd has it in its buffer. */
struct request_line {
    const char *method, *target_end, *version;
};

/* Refuses a request whose end a proxy could see elsewhere, or that holds a NUL. libmicrohttpd
 * before 1.0 lets both through. The connection must close after a refusal. */
bool framing_check(const struct exchange *exchange, const struct request_line *line,
                   struct error *error);
