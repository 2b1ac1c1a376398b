/* format=protobuf: a Tensor message whose last field is the elements. These bytes are part of the
 * promise. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/spec/text.h"

/* Writes all that comes before the elements, and leaves header->data for the caller to free. */
bool protobuf_tensor_write(const struct plan *plan, struct buffer *header, struct error *error);
