/* The origins of --allow-origin: those whose pages may read from the daemon. */
#pragma once

#include "proto/spec/text.h"

#define MAX_ORIGINS 64
#define ANY_ORIGIN "*"

/* As a browser writes it in its Origin header, or ANY_ORIGIN. */
struct origin {
    char text[320];
};

/* All zeros allows none. */
struct origins {
    size_t count;
    struct origin list[MAX_ORIGINS];
    bool is_default; /* the next value replaces the list, instead of adding to it */
};

/* A flag's `set`: it adds a list of origins, separated by commas or spaces. */
bool flag_origins(void *origins, const char *value, struct error *error);

/* The entry that allows this origin, or NULL. */
const char *origins_find(const struct origins *origins, struct text origin);
