/* What safetensors can hold. format.h has its layout. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/formats/stored.h"
#include "proto/spec/text.h"

/* The dtype and the shape of a plan's output. */
struct stored_tensor safetensors_stored(const struct plan *plan);
/* Whether the format has that dtype and shape. */
bool safetensors_can_hold(const struct plan *plan, struct error *error);

/* The dtype that safetensors calls so, or NULL. */
const struct dtype *safetensors_dtype(const char *name);
/* The format counts the numbers of an F4 tensor, and we count pairs of them. This turns its shape
 * into ours, or is false if the last axis does not hold whole pairs. */
bool safetensors_count_pairs(int rank, uint64_t *shape);

/* Puts the tensor's name before the error. Returns false. */
bool error_add_tensor(struct error *error, const char *name);
