/* cuRAND's device API in the same kind of loop as ours, for bench/instructions.py to count. */
#include <curand_kernel.h>

#define LOOP(name, draw)                                                                           \
    extern "C" __global__ void name(float4 *out, size_t count, unsigned long long seed)            \
    {                                                                                              \
        const size_t thread = (size_t)blockIdx.x * blockDim.x + threadIdx.x;                       \
        curandStatePhilox4_32_10_t state;                                                          \
        curand_init(seed, thread, 0, &state);                                                      \
        _Pragma("unroll 1") for (size_t at = thread; at < count;                                   \
                                 at += (size_t)gridDim.x * blockDim.x) out[at] = draw(&state);     \
    }

LOOP(peer_uniform, curand_uniform4)
LOOP(peer_normal, curand_normal4)
