/* The TENSORWELL_* variables. */
#pragma once

#include "kernels/base/error.h"
#include "kernels/base/log.h"

/* Warns of each one that no part of Tensorwell reads, with the nearest name that some part does. */
void environment_warnings(const struct logger *logger);
/* For a daemon with no token. Fails if an unknown variable looks meant to give it one. */
bool environment_check_no_token(struct error *error);
