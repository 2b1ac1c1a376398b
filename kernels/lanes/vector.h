/* What the SIMD targets share: GCC vector types of LANES 32-bit lanes, and the lane operations that
 * need no intrinsic. scalar.h documents each. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef LANES_NOT_INLINED /* for sanitizers and SIMDe, whose code takes minutes to compile inlined  \
                          */
#define LANE_FN static inline
#define UNROLL
#define TILE_UNROLL
#else
#define LANE_FN static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define TILE_UNROLL _Pragma("GCC unroll 4")
#endif

typedef uint32_t vu32 __attribute__((vector_size(4 * LANES)));
typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
typedef float vf32 __attribute__((vector_size(4 * LANES)));
typedef uint64_t vu64 __attribute__((vector_size(4 * LANES)));
typedef int64_t vi64 __attribute__((vector_size(4 * LANES)));
typedef double vf64 __attribute__((vector_size(4 * LANES)));
typedef vi32 mask32;
typedef vi64 mask64;

#include "kernels/lanes/casts.h"

LANE_FN vu32 splat_u32(uint32_t x) { return x + (vu32){0}; }
LANE_FN vu64 splat_u64(uint64_t x) { return x + (vu64){0}; }
LANE_FN vf32 splat_f32(float x) { return x - (vf32){0}; } /* subtraction keeps -0 */
LANE_FN vf32 kept_f32(float x) { return splat_f32(x); }
LANE_FN vf64 splat_f64(double x) { return x - (vf64){0}; }

LANE_FN vu32 iota_u32(void)
{
    static const uint32_t iota[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_u32((const uint8_t *)iota);
}
LANE_FN vu64 iota_u64(void)
{
    static const uint64_t iota[] = {0, 1, 2, 3, 4, 5, 6, 7};
    return load_u64((const uint8_t *)iota);
}

LANE_FN vu32 select_u32(mask32 mask, vu32 yes, vu32 no)
{
    return ((vu32)mask & yes) | (~(vu32)mask & no);
}
LANE_FN vu64 select_u64(mask64 mask, vu64 yes, vu64 no)
{
    return ((vu64)mask & yes) | (~(vu64)mask & no);
}
LANE_FN vf32 select_f32(mask32 mask, vf32 yes, vf32 no)
{
    return (vf32)select_u32(mask, (vu32)yes, (vu32)no);
}
LANE_FN vf64 select_f64(mask64 mask, vf64 yes, vf64 no)
{
    return (vf64)select_u64(mask, (vu64)yes, (vu64)no);
}

LANE_FN vf32 f32_from_i32(vi32 x) { return __builtin_convertvector(x, vf32); }
LANE_FN vi32 i32_from_f32(vf32 x) { return __builtin_convertvector(x, vi32); }
