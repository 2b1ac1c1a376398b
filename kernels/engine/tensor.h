/* A tensor is the one way to bytes: a plan, the device that runs it, and its generator's state. */
#pragma once

#include "kernels/engine/engine.h"

#define MAX_ELEMENT_BYTES 16

struct tensor {
    struct plan plan;
    struct device *device;
    struct engine *engine; /* if it picked the device; otherwise NULL */
    void *state;           /* of the generator's sequence, if it has one */
};

/* A tensor with its own copy of the plan, on the device that the engine picks; or NULL. The engine
 * outlives it. */
struct tensor *tensor_open(struct engine *engine, const struct plan *plan, enum purpose purpose,
                           struct error *error);
/* The same on a given device, whichever the spec names. */
struct tensor *tensor_open_on(struct device *device, const struct plan *plan, struct error *error);
void tensor_close(struct tensor *tensor); /* accepts NULL */

/* Writes `length` bytes of the output, from `offset`; they need not be whole elements. Any number
 * of threads may fill from one tensor. A target on a device must be on the tensor's. */
bool tensor_fill(struct tensor *tensor, uint64_t offset, uint64_t length,
                 const struct target *target, struct error *error);
/* The same, to host memory. */
bool tensor_read(struct tensor *tensor, uint64_t offset, uint64_t length, void *out,
                 struct error *error);

/* Whether the tensor can write `length` bytes there. tensor_fill asks this itself. */
bool tensor_check_target(const struct tensor *tensor, const struct target *target, uint64_t length,
                         struct error *error);

/* Whether reading may begin at this byte. Only a sequence that cannot seek refuses. */
bool tensor_can_start(const struct tensor *tensor, uint64_t offset, struct error *error);
/* Whether ranges cost the same in any order. If not, read from one thread, front to back. */
bool tensor_has_random_access(const struct tensor *tensor);
