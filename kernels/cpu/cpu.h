/* The CPU back end. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/cpu/isa.h"

/* At most `threads` threads compute large fills at a time, callers included. */
struct device *cpu_open(const struct isa *isa, unsigned threads, struct error *error);
/* Left alone, the threads start when a fill first has work for them, and it does without those that
 * cannot. */
bool cpu_start_workers(struct device *device, struct error *error);
/* Those of its instruction set. */
const struct stages *cpu_stages(const struct device *device);

/* memfd.c: its shared memory. */
bool memfd_share(struct device *device, struct shared *shared, struct error *error);
void memfd_unshare(struct device *device, struct shared *shared);
/* The host's memory, or the limit of this process's control group if that is less. */
uint64_t memory_limit(void);
