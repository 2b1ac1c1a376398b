/* The CUDA back end, without CUDA's own types. A build without nvcc has absent.c instead. */
#pragma once

#include "kernels/device.h"

/* How many GPUs there are. If none, *why says why. */
int cuda_count(struct error *why);
struct device *cuda_open(int ordinal, struct error *error);
