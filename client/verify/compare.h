/* Compares the next bytes of a check's input with a tensor. */
#pragma once

#include "client/verify/check.h"

/* Whether a file's header has the expected dtype and shape. If not, that is a mismatch. */
bool compare_header(struct findings *findings, const struct stored_tensor *stored,
                    const struct stored_tensor *expected);
/* `stored` is all zeros for raw bytes. Fails only if the comparison could not be made. */
bool compare_tensor(struct check *check, const struct stored_tensor *stored,
                    const struct plan *plan, struct error *error);
