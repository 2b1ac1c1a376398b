#pragma once

#include "daemon/core/origins.h"
#include "kernels/engine/engine.h"

#define DEFAULT_LISTEN "127.0.0.1:7470"
#define DEVICE_DEFAULT UINT64_MAX

/* An address or path that is not given is NULL. */
struct options {
    const char *listen, *s3_listen, *share_socket, *manifests;
    const char *token_file, *tls_cert, *tls_key;
    bool allow_anonymous, log_requests;
    struct origins origins;
    uint64_t max_shared_bytes; /* on each device; DEVICE_DEFAULT leaves it to the device */
    uint64_t max_response_bytes;
    unsigned max_connections;
    unsigned request_timeout_s, stall_timeout_s, drain_timeout_s;
    struct engine_options engine;
};

/* From the environment, then the arguments. Exits after --help, --version, --complete or a
 * mistake. */
void options_parse(struct options *options, int argc, char **argv);
