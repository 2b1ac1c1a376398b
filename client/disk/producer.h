/* Passes a file's bytes to a consumer, in order. */
#pragma once

#include "proto/folders/folder.h"

/* Takes the next bytes. Returning false stops the producer. */
typedef bool consumer_fn(void *context, const uint8_t *data, size_t length, struct error *error);

/* One file: a folder's, unless `run` is set. */
struct producer {
    const struct folder *folder;
    uint64_t number;
    struct engine *engine;

    bool (*run)(void *context, consumer_fn *consume, void *consumer, struct error *error);
    void *context;
};

/* Passes all of the producer's file. */
bool produce(const struct producer *producer, consumer_fn *consume, void *consumer,
             struct error *error);
/* Passes a range of an open file, and closes the file. */
bool drain(struct file *file, uint64_t offset, uint64_t length, consumer_fn *consume,
           void *consumer, struct error *error);
