/* The CUDA back end, without CUDA's own types. A build without nvcc has absent.c instead.
 *
 * A failure with STATUS_UNAVAILABLE is one that starting again would not mend: no driver, no GPU,
 * no code for this GPU, no memory free on it. Any other status means that the driver is not ready,
 * or that the GPU is failing. */
#pragma once

#include "kernels/core/device.h"

/* What can be learnt of a GPU while holding nothing on it. */
struct gpu_facts {
    uint8_t uuid[UUID_BYTES];
    bool exclusive; /* its compute mode admits one process, or none */
};

/* How many GPUs there are. If none, *why says why. */
int cuda_count(struct error *why);
bool cuda_describe(int ordinal, struct gpu_facts *facts, struct error *error);
struct device *cuda_open(int ordinal, struct error *error);
/* Destroys the process's context on a GPU, with whatever anyone in the process still has there. */
void cuda_reset(int ordinal);
