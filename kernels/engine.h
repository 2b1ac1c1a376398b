/* The devices of a process, each proven at start-up, and the choice among them. */
#pragma once

#include "kernels/cpu/isa.h"
#include "kernels/device.h"

#define MAX_GPUS 32

/* All zeros is `auto` throughout. */
struct engine_options {
    struct device_choice device;
    const struct isa *isa;
    unsigned threads;
};

struct engine {
    struct device_choice preference;
    unsigned threads;
    size_t device_count;
    struct device *devices[1 + MAX_GPUS]; /* the CPU, then the GPUs */
    struct error no_gpu;                  /* why there is none */
    atomic_size_t turn;
};

/* What the options name must work; under `auto`, what does not is left out with a warning. */
bool engine_open(struct engine *engine, const struct engine_options *options, struct error *error);
/* Accepts a zeroed or half-opened engine. */
void engine_close(struct engine *engine);

/* The device for `bytes` of a plan's output that go to host memory. GPUs take turns. */
struct device *engine_pick(struct engine *engine, const struct plan *plan, uint64_t bytes,
                           struct error *error);
/* A device that only a restart brings back, or NULL. */
const struct device *engine_lost_device(const struct engine *engine);
