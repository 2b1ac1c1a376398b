/* Checks a directory against the folder that a manifest stands for. */
#pragma once

#include "client/verify/check.h"

bool check_folder(struct check *check, const char *directory, struct error *error);
