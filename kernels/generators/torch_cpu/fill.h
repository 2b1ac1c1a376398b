/* The operations of the sequence `torch-cpu`: any bytes of the output, to any target. */
#pragma once

#include "kernels/core/device.h"

void *torch_cpu_open(const struct plan *plan, struct device *device, struct error *error);
bool torch_cpu_fill(void *opened, uint64_t offset, uint64_t length, const struct target *target,
                    struct error *error);
void torch_cpu_close(void *opened);
