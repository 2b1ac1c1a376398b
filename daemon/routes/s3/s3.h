/* The parts of the route /v1/s3. */
#pragma once

#include "daemon/http/exchange.h"

bool route_s3(struct exchange *exchange, struct error *error);
/* Refuses every write. With a token, it takes a bearer or a signature. */
bool authorize_s3(const struct exchange *exchange, struct error *error);
void reply_s3_error(struct exchange *exchange, const struct error *error);
