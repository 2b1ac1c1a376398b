/* Under `auto`, a stream of bytes comes from the CPU while the CPU keeps up with whoever takes
 * them, and from a GPU while that is faster. Neither can be foreseen: it depends on the spec, the
 * client, the other requests, and whatever else runs on the GPU. So each stream times itself, in
 * laps.
 *
 * Nothing here reads a clock or touches a device; it only decides. */
#pragma once

#include "kernels/core/device.h"

/* The GPUs that streams may move to, and how each did lately. Safe from any thread. */
struct relief {
    size_t count;
    struct relief_gpu {
        struct device *device;
        _Atomic double wait_per_byte; /* seconds, in the last lap of any stream there */
        _Atomic double known_until;   /* after this time, that is too old to go by */
    } gpus[MAX_GPUS];
    atomic_size_t turn;
};

void relief_init(struct relief *relief, struct device *const *gpus, size_t count);

/* A stretch of one stream, on one device. Times are in seconds. */
struct lap {
    double start, end;
    double waited; /* for the device; the rest of the time was the consumer's */
    uint64_t bytes;
};

/* One stream's place. It starts as all zeros, on the CPU. */
struct pace {
    struct relief_gpu *gpu;   /* NULL on the CPU */
    double cpu_time_per_byte; /* in its last lap there, the consumer's time included */
    double return_at;         /* on a GPU: when to see whether the CPU has recovered */
    double stay_until;        /* on the CPU, after a GPU proved no faster */
};

/* Whether the lap is long enough to judge by. Most requests end before their first one is. */
bool lap_is_over(const struct lap *lap);
/* The GPU for the stream's next lap, or NULL for the CPU. */
struct device *pace_next_lap(struct pace *pace, struct relief *relief, const struct lap *lap,
                             uint64_t bytes_left);
/* The stream's GPU failed, and it goes on with the CPU. */
void pace_gpu_failed(struct pace *pace, double now);
