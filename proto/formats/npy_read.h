/* Reads the header of a stored .npy file. */
#pragma once

#include "proto/formats/stored_tensor.h"
#include "proto/spec/text.h"

/* These two look at a file's first bytes. The length is that of the whole header. */
bool npy_begins(struct text prefix);
bool npy_header_length(struct text prefix, size_t *length, struct error *error);
/* Takes a header of that length. What np.load refuses is STATUS_INVALID. */
bool npy_read(struct text header, struct stored_tensor *tensor, struct error *error);
