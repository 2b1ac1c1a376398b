/* Refuses a file whose name promises something else than it would hold. */
#pragma once

#include "kernels/base/error.h"
#include "proto/spec/format.h"

/* `path` may be NULL. */
bool extension_misleads(const char *path, enum format written);
/* `option` chooses a format, as in "format=". The error gives it with `written`. */
bool check_extension(const char *path, enum format written, const char *option,
                     struct error *error);
