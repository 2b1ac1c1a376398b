/* Tells the format of a stored file from its first bytes. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/formats/stored_tensor.h"
#include "proto/spec/format.h"
#include "proto/spec/text.h"

#define STORED_PREFIX_BYTES 12 /* tells the format, and the header's length */

/* The format that a file's first bytes announce; else FORMAT_RAW. */
enum format stored_format(struct text prefix);
/* The length of a whole npy or safetensors header, from the file's first STORED_PREFIX_BYTES. */
bool stored_header_length(enum format format, struct text prefix, size_t *length,
                          struct error *error);
