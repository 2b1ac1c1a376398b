/* Where the tensor of `get` comes from: a daemon, or the engine in this process. */
#pragma once

#include "client/disk/producer.h"
#include "client/lib/tensorwell.h"
#include "kernels/engine/engine.h"
#include "proto/program/flags.h"
#include "proto/spec/request.h"

/* Starts as all zeros. */
struct origin {
    const char *server, *token_file; /* both may be NULL */
    tw_client *client;
    char *query;
    struct engine_options options;
    struct engine engine;
    struct request request;
    struct plan plan;
    tw_info info; /* `bytes` is the file's size in the request's format, once a read has begun */
};

/* The rows of flags for an origin. */
/* clang-format off */
#define ORIGIN_FLAGS(origin)                                                                       \
    {.name = "server", .argument = "URL",                                                          \
     .help = "ask this daemon: http://HOST:PORT, https://... or unix:PATH",                        \
     .set = flag_text, .target = &(origin).server},                                                \
    {.name = "token-file", .argument = "FILE",                                                     \
     .help = "with the bearer token in this file",                                                 \
     .set = flag_text, .target = &(origin).token_file},                                            \
    ENGINE_FLAGS((origin).options)
/* clang-format on */

/* Plans origin->request. */
bool origin_open(struct origin *origin, struct error *error);
/* Sets origin->info.bytes before the first read. */
bool origin_measure(struct origin *origin, struct error *error);
/* A length of TW_TO_END reads it all. */
bool origin_read(struct origin *origin, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error);
void origin_close(struct origin *origin);

/* Prints a raw, row-major tensor for a person: its corners, statistics and a histogram. */
bool preview(struct origin *origin, struct error *error);
