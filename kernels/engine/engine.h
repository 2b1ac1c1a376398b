/* The devices that a program uses, and the choice among them. Each passes a self-test before its
 * first use.
 *
 * The engine may run in any process: it prints nothing, takes no signals, touches no GPU until one
 * is needed, and works on the CPU in a forked child. While open, it is safe from any thread. */
#pragma once

#include <sys/queue.h>

#include "kernels/core/device.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/quant/scale_table.h"

/* What --device says. The CPU is always there for a spec that names it. */
struct device_list {
    /* Where a spec that names no device goes. DEVICE_AUTO: see enum purpose. */
    enum device_kind kind;
    /* Each of these GPUs must work, and no other is touched. With none, any GPU may be used. */
    size_t count;
    struct device_choice gpus[MAX_GPUS];
};

/* All zeros is `auto` throughout, and silent. */
struct engine_options {
    struct device_list devices;
    const struct isa *isa;
    unsigned threads;
    /* The process is long-lived, has CUDA to itself, and is started again if it fails. So the
     * engine opens everything at the start, and fails rather than do without a GPU for good.
     * Otherwise plain `auto` opens a GPU only for a tensor that has to be there. */
    bool is_service;
    struct logger log;
};

struct engine {
    struct engine_options options;
    unsigned threads;
    /* The CPU, then the GPUs. None is ever removed, and only `opens_late` adds any later. */
    struct device *devices[1 + MAX_GPUS];
    atomic_size_t device_count;
    atomic_size_t gpus_picked; /* for the round robin */

    struct scale_store scales;

    bool opens_late;
    pthread_mutex_t opening; /* guards `uses` and `no_gpu` */
    /* By ordinal: which tensors may get a GPU that they did not name. */
    enum {
        GPU_FOR_ANYONE, /* or not tried yet */
        GPU_EXCLUSIVE,  /* it would lock others out, so it is only for those who ask for a GPU */
        GPU_UNUSABLE
    } uses[MAX_GPUS];
    struct error no_gpu; /* why the last GPU was left out, or why there are none */

    LIST_ENTRY(engine) link; /* in the list of open engines, which a fork resets */
};

/* Fails if a device that the options name does not work. Any other such device is left out, and
 * logged. The engine must stay at its address. */
bool engine_open(struct engine *engine, const struct engine_options *options, struct error *error);
/* Accepts a zeroed or half-opened engine. Its tensors are closed first. */
void engine_close(struct engine *engine);

enum purpose {
    FOR_STREAMING, /* to host memory, a socket or a file: under `auto`, the CPU */
    FOR_KEEPING    /* in the device's own memory: under `auto`, a GPU if there is one */
};
/* The device for a plan. Where several open GPUs would do, it goes round them. */
struct device *engine_pick(struct engine *engine, const struct plan *plan, enum purpose purpose,
                           struct error *error);
/* For a plan that `auto` has left on the CPU: an open GPU, if reading `length` bytes of the plan is
 * costly enough to be worth one. Otherwise NULL. */
struct device *engine_gpu_for_read(struct engine *engine, const struct plan *plan, uint64_t length);
/* The open GPU that matches, or NULL. */
struct device *engine_find_gpu(const struct engine *engine, const struct device_choice *choice);
/* A device that only a restart brings back, or NULL. */
const struct device *engine_lost_device(const struct engine *engine);
/* The error for a GPU in a forked child. Returns false. */
bool fail_inherited(struct error *error);

/* opening.c, for engine.c alone. */

/* Whether any engine has found GPUs, in this process or in one that it was forked from. */
extern atomic_bool cuda_has_started;
bool engine_open_cpu(struct engine *engine, struct error *error);
/* Opens the GPUs that the options call for at the start. */
bool engine_open_gpus(struct engine *engine, struct error *error);
/* The chosen GPU, or the first that works, opened if need be. If NULL, *cause says why. */
struct device *engine_open_gpu_late(struct engine *engine, const struct device_choice *choice,
                                    struct error *cause);
