/* Tensors in memory that another process can map. Any number of threads may write at once, to
 * different places. Each write returns when the bytes are there. */
#pragma once

#include "kernels/engine/reader.h"

#define SHARED_WRITE_BYTES ((size_t)256 << 10) /* a write of this size stays in the cache */

/* Makes shared->bytes of the device's memory, not yet filled. An empty one has none. */
bool shared_create(struct device *device, struct shared *shared, struct error *error);
/* Writes a whole tensor from `offset` on. It gives up if the job is no longer wanted. Once the
 * memfd is closed, the tensor must be on the CPU. */
bool shared_fill(struct shared *shared, uint64_t offset, struct tensor *tensor,
                 struct error *error);
/* Copies from the host: to an open memfd, or at most SHARED_WRITE_BYTES to a GPU. */
bool shared_write(struct shared *shared, uint64_t offset, struct span span, struct error *error);
/* Seals a memfd that has `will_freeze`, so that no process can write to it again. */
bool shared_freeze(struct shared *shared, struct error *error);
void shared_destroy(struct shared *shared);
