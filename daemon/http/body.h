/* A request's body, collected as it arrives. */
#pragma once

#include "daemon/core/server.h"

/* Starts as all zeros. */
struct body {
    char *data;
    size_t length, capacity;
};

/* The caller has checked that the body stays within `max_bytes`. */
bool body_append(struct server *server, struct body *body, struct text part, size_t max_bytes,
                 struct error *error);
/* Leaves it empty. */
void body_drop(struct server *server, struct body *body);
