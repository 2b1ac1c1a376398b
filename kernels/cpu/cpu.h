/* The CPU back end. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/device.h"

/* At most `threads` threads compute large fills at a time, callers included. */
struct device *cpu_open(const struct isa *isa, unsigned threads, struct error *error);
