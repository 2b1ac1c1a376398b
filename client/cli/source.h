/* Where a command's tensor comes from. */
#pragma once

#include "kernels/engine.h"
#include "proto/output.h"

/* Takes the next bytes. */
typedef bool consumer_fn(void *context, const uint8_t *data, size_t length, struct error *error);

/* Starts as all zeros. */
struct source {
    struct engine_options options;
    struct engine engine;
    struct request request;
    struct plan plan;
    struct device *device;
    uint64_t size; /* in the request's format */
};

/* Adds KEY=VALUE arguments to a request. */
bool decode_arguments(struct request *request, int count, char **arguments, struct error *error);
/* Opens what the options name. Under `auto`, GPUs are left alone unless the work repays their start-up. */
bool open_engine_for(struct engine *engine, struct engine_options options,
                     struct device_choice wanted, uint64_t bytes, struct error *error);
/* Hands the rest of an output to a consumer, and destroys it. Accepts NULL, as a failure. */
bool drain(struct output *output, consumer_fn *consume, void *context, struct error *error);

/* Plans source->request. */
bool source_open(struct source *source, struct error *error);
bool source_read(struct source *source, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error);
void source_close(struct source *source);
