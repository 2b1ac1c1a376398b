/* The TENSORWELL_* variables. */
#pragma once

#include "kernels/base/error.h"
#include "kernels/base/log.h"

/* Warns of each variable that Tensorwell does not read, and suggests the nearest known name. */
void environment_warnings(const struct logger *logger);
/* For a daemon with no token. Fails if an unknown variable looks meant to set a token. */
bool environment_check_no_token(struct error *error);
