/* What is legal in a spec, but probably a mistake. docs/tensors.md lists the cases. */
#pragma once

#include "kernels/base/log.h"
#include "proto/spec/request.h"

#define MAX_SPEC_WARNING_BYTES 320 /* with its terminator */

/* A planned request has at most one warning, as "KEY: the cause; the fix". It is printable ASCII
 * and quotes nothing that the user wrote, so it may go into a header as it is. The first function
 * returns whether it wrote a warning into `message`, and the second logs any. */
bool spec_warning(const struct request *request, const struct plan *plan,
                  char message[MAX_SPEC_WARNING_BYTES]);
void spec_warnings(const struct request *request, const struct plan *plan,
                   const struct logger *logger);

/* Whether a `range` with no dtype goes on to where the values of float32, the default, lie further
 * apart than its step. */
bool range_outgrows_default(const struct request *request, const struct plan *plan);
