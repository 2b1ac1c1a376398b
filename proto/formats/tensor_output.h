/* One tensor as a file, in any format. */
#pragma once

#include "proto/formats/output.h"
#include "proto/spec/request.h"

/* The plan's tensor in the request's format, or NULL. It keeps neither of the two. */
struct output *tensor_output(const struct request *request, const struct plan *plan,
                             struct engine *engine, struct error *error);
/* A hash of a tensor's canonical URL, and of whatever else its bytes depend on. */
struct hash128 tensor_identity(const char *url, const struct tensor *tensor);
