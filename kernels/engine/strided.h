/* Fills an array with any strides. Memory between its elements is not touched. */
#pragma once

#include "kernels/core/layout.h"
#include "kernels/engine/tensor.h"

/* On the host, a span stays in the cache until it is used. Every element size divides it. */
#define STRIDED_SPAN_BYTES ((size_t)512 << 10)

/* As tensor_check_target, from the array's lowest byte to its highest. */
bool tensor_check_array(struct tensor *tensor, const struct strided_fill *job, struct error *error);

/* Writes `count` elements of the output, from position `first`, to their places. The target's
 * memory is the place of position 0. A dense layout costs what tensor_fill does. */
bool tensor_fill_strided(struct tensor *tensor, const struct layout *layout, uint64_t first,
                         uint64_t count, const struct target *target, struct error *error);
