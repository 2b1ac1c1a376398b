#pragma once

#include "client/cli/source.h"

/* Prints a raw, row-major source for a person: its corners, statistics and a histogram. */
bool preview(struct source *source, struct error *error);
