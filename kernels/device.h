/* A device computes parts of tensors. Every function here is safe to call from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/plan.h"

/* A buffer of the device's `block_bytes`, for filling in the background. */
struct block {
    const struct plan *plan;
    uint64_t first, count; /* positions in the plan's output */
    uint8_t *data;         /* host memory */
    struct block *next_free;
};

struct device;

struct backend {
    /* Writes `count` elements of the output to host memory. */
    bool (*fill)(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
                 uint8_t *out, struct error *error);
    /* Starts filling a block. If that succeeds, `wait` or `cancel` must follow. */
    bool (*submit)(struct device *device, struct block *block, struct error *error);
    bool (*wait)(struct device *device, struct block *block, struct error *error);
    void (*cancel)(struct device *device, struct block *block);
    /* Accepts a half-opened device, and frees it. */
    void (*close)(struct device *device);
};

struct device {
    const struct backend *backend;
    struct device_choice id;
    char name[16];   /* as the `device` key spells it */
    char model[256]; /* the instruction set, or the GPU's name */
    size_t block_bytes;
    size_t look_ahead; /* blocks that one reader may have in flight */
    atomic_bool lost;  /* nothing works until the process restarts */

    pthread_mutex_t lock;
    pthread_cond_t freed;
    struct block *free_blocks;
    size_t free_count;
    size_t reserve; /* blocks that look-ahead leaves for `fill`, so that slow readers stop nobody */
};

void device_init(struct device *device, const struct backend *backend, struct device_choice id);
void device_close(struct device *device); /* accepts NULL */

/* NULL unless more than the reserve is free. */
struct block *device_spare_block(struct device *device);
/* Waits for a block. The caller gives it back before it waits for anything but the device. */
struct block *device_take_block(struct device *device);
void device_give_block(struct device *device, struct block *block);

/* Compares a handful of tensors with the scalar reference. */
bool device_prove(struct device *device, struct error *error);
