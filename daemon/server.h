/* What every part of the daemon shares. */
#pragma once

#include "daemon/options.h"

#define MAX_BODY_BYTES ((size_t)64 << 10)

struct server {
    struct options options;
    struct engine engine;
};
