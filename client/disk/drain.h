/* Passes a file to a consumer, piece by piece. */
#pragma once

#include "proto/formats/file.h"

/* Takes the next piece. */
typedef bool consumer_fn(void *context, const uint8_t *data, size_t length, struct error *error);

/* Consumes the file, and closes it. A NULL file is a failure whose error is
 * already set. */
bool drain(struct file *output, consumer_fn *consume, void *context, struct error *error);
/* The same for a range of a file that is not NULL. */
bool drain_range(struct file *file, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error);
