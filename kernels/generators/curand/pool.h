/* A tensor's cuRAND state. A generator is slow to make and holds megabytes, so a tensor keeps its
 * own from fill to fill, but the process has only MAX_CURAND_GENERATORS. Further tensors wait their
 * turn. One that is not being read, or has had a long turn and can seek cheaply, gives way to them.
 * These are the operations of a sequence. */
#pragma once

#include "kernels/core/device.h"

#define MAX_CURAND_GENERATORS 16

void *pool_open(const struct plan *plan, struct device *device, struct error *error);
bool pool_fill(void *opened, uint64_t offset, uint64_t length, const struct target *target,
               struct error *error);
void pool_close(void *opened);
