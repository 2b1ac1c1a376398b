/* The header of NumPy's .npy files. The bytes that we write are part of the promise. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/spec/text.h"

/* Leaves header->data for the caller to free. */
bool npy_write(const struct plan *plan, struct buffer *header, struct error *error);
