/* The header of NumPy's .npy files. The bytes that we write are part of the promise. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/formats/stored_tensor.h"
#include "proto/spec/text.h"

/* Leaves header->data for the caller to free. */
bool npy_write(const struct plan *plan, struct buffer *header, struct error *error);

/* These two look at a file's first bytes. The length is that of the whole header. */
bool npy_begins(struct text prefix);
bool npy_header_length(struct text prefix, size_t *length, struct error *error);
/* Takes a header of that length. What np.load refuses is STATUS_INVALID. */
bool npy_read(struct text header, struct stored_tensor *tensor, struct error *error);
