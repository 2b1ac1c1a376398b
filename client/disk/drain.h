/* Passes an output to a consumer, piece by piece. */
#pragma once

#include "proto/formats/output.h"

/* Takes the next piece. */
typedef bool consumer_fn(void *context, const uint8_t *data, size_t length, struct error *error);

/* Consumes the rest of the output, and destroys it. A NULL output is a failure whose error is
 * already set. */
bool drain(struct output *output, consumer_fn *consume, void *context, struct error *error);
