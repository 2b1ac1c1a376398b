/* The window of a truncated normal. */
#pragma once

#include "kernels/core/program.h"

/* Sets program->window for a standard normal cut to [a, b]. Either may be infinite. */
void set_normal_window(struct program *program, double a, double b);
