/* Lane operations for AArch64 NEON. scalar.h documents each. */
#pragma once

#include <arm_neon.h>

#define LANES 4
#define WAYS 4
#include "kernels/lanes/vector.h"

LANE_FN bool any32(mask32 mask) { return vmaxvq_u32((uint32x4_t)mask); }
LANE_FN bool any64(mask64 mask) { return any32((mask32)mask); }
LANE_FN vu32 not_u32(vu32 x) { return ~x; }
LANE_FN vu64 not_u64(vu64 x) { return ~x; }

LANE_FN vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
LANE_FN vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return vfmaq_f64(c, a, b); }
LANE_FN vf32 sqrt_f32(vf32 x) { return vsqrtq_f32(x); }
LANE_FN vf64 sqrt_f64(vf64 x) { return vsqrtq_f64(x); }
LANE_FN vf32 trunc_f32(vf32 x) { return vrndq_f32(x); }
LANE_FN vf64 trunc_f64(vf64 x) { return vrndq_f64(x); }

/* Arm's max and min put -0 below +0, so they will not do. */
LANE_FN vf32 at_least_f32(vf32 x, vf32 limit) { return select_f32(x < limit, limit, x); }
LANE_FN vf32 at_most_f32(vf32 x, vf32 limit) { return select_f32(x > limit, limit, x); }
LANE_FN vf64 at_least_f64(vf64 x, vf64 limit) { return select_f64(x < limit, limit, x); }
LANE_FN vf64 at_most_f64(vf64 x, vf64 limit) { return select_f64(x > limit, limit, x); }

LANE_FN vf32 f32_from_u32(vu32 x) { return vcvtq_f32_u32(x); }
LANE_FN vf64 f64_from_u64(vu64 x) { return vcvtq_f64_u64(x); }

LANE_FN vu64 mul_wide(vu64 a, uint32_t b) { return vmull_n_u32(vmovn_u64(a), b); }
LANE_FN void mul_halves(vu32 a, uint32_t b, vu32 *high, vu32 *low)
{
    vu32 first = (vu32)vmull_n_u32(vget_low_u32(a), b), second = (vu32)vmull_high_n_u32(a, b);
    *high = vuzp2q_u32(first, second);
    *low = vuzp1q_u32(first, second);
}
LANE_FN vu32 swap_lanes(vu32 x) { return x; }

LANE_FN void load_pairs32(const uint8_t *in, vu32 *first, vu32 *second)
{
    vu32 a = load_u32(in), b = load_u32(in + 16);
    *first = vuzp1q_u32(a, b);
    *second = vuzp2q_u32(a, b);
}
LANE_FN vu32 zip_low32(vu32 a, vu32 b) { return vzip1q_u32(a, b); }
LANE_FN vu32 zip_high32(vu32 a, vu32 b) { return vzip2q_u32(a, b); }
LANE_FN vu64 zip_low64(vu64 a, vu64 b) { return vzip1q_u64(a, b); }
LANE_FN vu64 zip_high64(vu64 a, vu64 b) { return vzip2q_u64(a, b); }
#include "kernels/lanes/zips.h"

LANE_FN vu32 block_order(vu32 x) { return x; }

LANE_FN void store_low8(uint8_t *out, vu32 x)
{
    uint16x4_t halves = vmovn_u32(x);
    uint8x8_t bytes = vmovn_u16(vcombine_u16(halves, halves));
    memcpy(out, &bytes, LANES);
}
LANE_FN void store_low16(uint8_t *out, vu32 x) { vst1_u8(out, (uint8x8_t)vmovn_u32(x)); }
LANE_FN void store_low32(uint8_t *out, vu64 x) { vst1_u8(out, (uint8x8_t)vmovn_u64(x)); }
LANE_FN void store_as_f32(uint8_t *out, vf64 x) { vst1_u8(out, (uint8x8_t)vcvt_f32_f64(x)); }
LANE_FN vu64 load_widened(const uint8_t *in) { return vmovl_u32((uint32x2_t)vld1_u8(in)); }
LANE_FN vf64 load_as_f64(const uint8_t *in) { return vcvt_f64_f32((float32x2_t)vld1_u8(in)); }

#include "kernels/lanes/minifloat.h"

LANE_FN void store_as_f16(uint8_t *out, vf32 x) { vst1_u8(out, (uint8x8_t)vcvt_f16_f32(x)); }
LANE_FN void store_as_bf16(uint8_t *out, vf32 x) { store_low16(out, bf16_bits(x)); }
