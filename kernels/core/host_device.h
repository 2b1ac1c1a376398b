/* Qualifiers of the code that both the host's C and the CUDA kernels compile. */
#pragma once

#ifdef __CUDACC__
#define HOST_DEVICE static __device__ __forceinline__
#define HOST_DEVICE_NO_UNROLL _Pragma("unroll 1")
#else
#define HOST_DEVICE static inline
#define HOST_DEVICE_NO_UNROLL
#endif
