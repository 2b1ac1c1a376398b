/* The CUDA kernels, compiled as C for the host. */
#include "threads.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-suspicious-include) */
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __shared__ static /* one thread block runs at a time */

static void atomicMax(uint32_t *word, uint32_t value)
{
    if (value > *word)
        *word = value;
}

static void atomicMin(unsigned long long *word, unsigned long long value)
{
    if (value < *word)
        *word = value;
}

static void atomicAdd(unsigned long long *word, unsigned long long value)
{
    *word += value;
}

#include "kernels/cuda/kernels.cu"
#include "kernels/cuda/overlay/kernels.cu"
#include "kernels/cuda/quant/kernels.cu"
/* NOLINTEND(bugprone-reserved-identifier,bugprone-suspicious-include) */
