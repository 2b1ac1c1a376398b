/* Checks one tensor of a file against the spec in check->request. */
#pragma once

#include "client/verify/check.h"

bool check_spec(struct check *check, const char *path, struct error *error);
