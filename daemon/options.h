#pragma once

#include "kernels/engine.h"

struct options {
    const char *listen;
    uint64_t max_response_bytes;
    struct engine_options engine;
};

/* Exits after --help, --version or a mistake. */
void options_parse(struct options *options, int argc, char **argv);
