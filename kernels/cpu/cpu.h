/* The CPU back end. */
#pragma once

#include "kernels/core/device.h"
#include "kernels/cpu/isa.h"

/* At most `threads` threads compute large fills at a time, callers included. */
struct device *cpu_open(const struct isa *isa, unsigned threads, struct error *error);
/* Starts every worker, or fails. Without this call they start with the first fill that needs them,
 * and a worker that cannot start is no error. */
bool cpu_start_workers(struct device *device, struct error *error);
/* The stages of the device's instruction set. */
const struct stages *cpu_stages(const struct device *device);

/* quant/encode.c: writes `count` elements of a quantised plan's output. */
void make_quantised(const struct stages *stages, const struct plan *plan, uint64_t first,
                    uint64_t count, uint8_t *out);
/* quant/cache.c: gives a plan its cache of maxima, if it needs one. Copies of the plan borrow it.
 */
bool cache_attach(struct plan *plan, struct error *error);
void cache_detach(struct plan *plan);

/* memfd.c: shared memory. */
bool memfd_share(struct device *device, struct shared *shared, struct error *error);
bool memfd_write(struct shared *shared, uint64_t offset, const void *data, size_t length,
                 struct error *error);
bool memfd_freeze(struct shared *shared, struct error *error);
void memfd_unshare(struct device *device, struct shared *shared);
