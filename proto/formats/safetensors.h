/* Writes the header of safetensors files. The bytes that we write are part of the promise. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/formats/stored_tensor.h"
#include "proto/spec/text.h"
#include <jansson.h>

/* A safetensors header is begin, an entry for each tensor in the order of their data, and finish,
 * which is due even after a failure. `metadata` is the JSON text of __metadata__, or NULL for the
 * usual. */
bool safetensors_begin(struct buffer *header, const char *metadata, struct error *error);
bool safetensors_entry(struct buffer *header, const char *name, const struct plan *plan,
                       uint64_t offset, struct error *error);
bool safetensors_finish(struct buffer *header, bool ok, struct error *error);

/* An entry under a dtype and a shape of the caller's choice, which the format can hold. */
bool safetensors_declare(struct buffer *header, const char *name,
                         const struct stored_tensor *tensor, uint64_t offset, uint64_t bytes,
                         struct error *error);
/* The dtype and the shape of a plan's output. */
struct stored_tensor safetensors_stored(const struct plan *plan);

/* The dtype that safetensors calls so, or NULL. */
const struct dtype *safetensors_dtype(const char *name);
/* Puts the tensor's name before the error. Returns false. */
bool error_add_tensor(struct error *error, const char *name);

/* Whether the format has the output's dtype and shape. */
bool safetensors_can_hold(const struct plan *plan, struct error *error);
/* The format counts the numbers of an F4 tensor, and we count pairs of them. This turns its shape
 * into ours, or is false if the last axis does not hold whole pairs. */
bool safetensors_count_pairs(int rank, uint64_t *shape);
