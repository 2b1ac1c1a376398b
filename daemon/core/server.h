/* What every part of the daemon shares. */
#pragma once

#include "daemon/core/metrics.h"
#include "daemon/core/options.h"
#include "proto/program/token.h"

#define MAX_BODY_BYTES ((size_t)64 << 10)
#define MAX_UPLOAD_BYTES ((size_t)256 << 20) /* of all the manifests that are arriving */
#define MAX_WORKING_BYTES ((size_t)1 << 30)  /* that requests are charged for while they work */
#define MAX_BUFFERS 16384

struct server {
    struct options options;
    struct engine engine;
    pthread_mutex_t token_lock;
    bool has_token;
    struct token token;
    const char *share_path; /* NULL without a share socket */
    struct scheduler scheduler;
    atomic_bool draining;
    atomic_bool stopping;    /* the drain is over, and all work must stop */
    atomic_size_t in_flight; /* HTTP requests and share messages */
    atomic_size_t http_connections, buffer_count, upload_bytes;
    _Atomic uint64_t shared_bytes[1 + MAX_GPUS]; /* in the order of the engine's devices */
    struct metrics metrics;
};

static inline _Atomic uint64_t *server_shared_bytes(struct server *server,
                                                    const struct device *device)
{
    size_t k = 0;
    while (server->engine.devices[k] != device)
        k++;
    return &server->shared_bytes[k];
}

/* For a server that has a token, which a reload may replace at any time. */
static inline bool server_token_matches(struct server *server, struct text candidate)
{
    pthread_mutex_lock(&server->token_lock);
    const bool matches = token_matches(&server->token, text_trim(candidate));
    pthread_mutex_unlock(&server->token_lock);
    return matches;
}

/* The part of every job's is_wanted that is the same for all. */
static inline bool server_wants_work(const struct server *server, struct error *error)
{
    return !server->stopping || fail(error, STATUS_BUSY, "the server is shutting down");
}

/* The fills that a device has begun and ended. For the CPU, each use of a slot counts too. */
struct progress {
    uint64_t begun, ended;
};

static inline struct progress server_progress(const struct server *server,
                                              const struct device *device)
{
    const bool is_cpu = device->kind == DEVICE_CPU;
    struct progress progress; /* `ended` is read first, so that it is the smaller */
    progress.ended = device->fills_ended + (is_cpu ? server->scheduler.slots_released : 0);
    progress.begun = device->fills_begun + (is_cpu ? server->scheduler.slots_requested : 0);
    return progress;
}

static inline uint64_t server_budget(const struct server *server, const struct device *device)
{
    const uint64_t given = server->options.max_shared_bytes;
    return given == DEVICE_DEFAULT ? device->shareable_bytes : given;
}
