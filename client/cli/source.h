/* Where a command's tensor comes from. */
#pragma once

#include "client/disk/drain.h"
#include "client/lib/tensorwell.h"
#include "kernels/engine/engine.h"
#include "proto/program/flags.h"
#include "proto/spec/request.h"

/* Starts as all zeros. */
struct source {
    const char *server, *token_file; /* with no server, the engine makes it here */
    tw_client *client;
    char *query;
    struct engine_options options;
    struct engine engine;
    struct request request;
    struct plan plan;
    tw_info info; /* `bytes` is the whole size in the request's format, once a read has begun */
};

/* The rows of flags for a source. */
/* clang-format off */
#define SOURCE_FLAGS(source)                                                                       \
    {.name = "server", .argument = "URL",                                                          \
     .help = "ask this daemon: http://HOST:PORT, https://... or unix:PATH",                        \
     .set = flag_text, .target = &(source).server},                                                \
    {.name = "token-file", .argument = "FILE",                                                     \
     .help = "with the bearer token in this file",                                                 \
     .set = flag_text, .target = &(source).token_file},                                            \
    ENGINE_FLAGS((source).options)
/* clang-format on */

/* Plans source->request. */
bool source_open(struct source *source, struct error *error);
/* Sets source->info.bytes before the first read. */
bool source_measure(struct source *source, struct error *error);
/* A length of TW_TO_END reads it all. */
bool source_read(struct source *source, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error);
void source_close(struct source *source);
