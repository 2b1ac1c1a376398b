/* The last stages: int_scale, and conversion to the dtype. */
#pragma once

#include "kernels/lanes/narrow.h"

/* A value from 2^23 (2^52) up is an integer already, and scaling it might overflow. Adding 0 turns
 * -0 into +0. */
STAGE(adjust_f32)
{
    EACH_VECTOR (at, count, VECTOR32) {
        vf32 v = load_f32(in + at) * p->gain.f32;
        if (p->grid.f32 != 0)
            v = select_f32(abs_f32(v) < 0x1p23F,
                           affine_f32(trunc_f32(v * p->grid.f32), p->inverse_grid.f32, 0), v);
        store_f32(out + at, v);
    }
}

STAGE(adjust_f64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 v = load_f64(in + at) * p->gain.f64;
        if (p->grid.f64 != 0)
            v = select_f64(abs_f64(v) < 0x1p52,
                           affine_f64(trunc_f64(v * p->grid.f64), p->inverse_grid.f64, 0), v);
        store_f64(out + at, v);
    }
}

LANE_FN vf32 load_clamped_f32(const struct program *p, const uint8_t *in)
{
    if (LANES > 1 && p->is_within_clamps) /* on a GPU, the test would cost more than it saves */
        return load_f32(in);
    return clamp_f32(load_f32(in), p->lower.f32, p->upper.f32);
}

LANE_FN vf64 load_clamped_f64(const struct program *p, const uint8_t *in)
{
    return clamp_f64(load_f64(in), p->lower.f64, p->upper.f64);
}

STAGE(store_float32)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_f32(out + at, load_clamped_f32(p, in + at));
}

STAGE(store_bfloat16)
{
    EACH_PAIR (at, count, VECTOR32)
        store_pair_as_bf16(out + at / 2, load_clamped_f32(p, in + at),
                           load_clamped_f32(p, in + at + VECTOR32));
}

STAGE(store_float16)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_as_f16(out + at / 2, load_clamped_f32(p, in + at));
}

LANE_FN void store_float8(const struct program *p, const uint8_t *in, size_t count, uint8_t *out,
                          int mantissa_bits, int min_exponent)
{
    EACH_VECTOR (at, count, 4 * VECTOR32) {
        vf32 quad[4];
        UNROLL
        for (size_t k = 0; k < 4; k++)
            quad[k] = load_clamped_f32(p, in + at + k * VECTOR32);
        store_quad_as_f8(out + at / 4, quad, mantissa_bits, min_exponent);
    }
}

STAGE(store_e4m3)
{
    store_float8(p, in, count, out, 3, -6);
}

STAGE(store_e5m2)
{
    store_float8(p, in, count, out, 2, -14);
}

STAGE(store_fnuz)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_low8(out + at / 4,
                   fnuz_bits(load_clamped_f32(p, in + at), p->mantissa_bits, p->min_exponent));
}

STAGE(store_e8m0)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_low8(out + at / 4, e8m0_bits(load_clamped_f32(p, in + at)));
}

STAGE(store_rounded8)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_low8(out + at / 4, bits_f32(load_clamped_f32(p, in + at) + ROUNDER_F32));
}

STAGE(store_rounded16)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_low16(out + at / 2, bits_f32(load_clamped_f32(p, in + at) + ROUNDER_F32));
}

STAGE(store_float64)
{
    EACH_VECTOR (at, count, VECTOR64)
        store_f64(out + at, load_clamped_f64(p, in + at));
}

STAGE(store_rounded32)
{
    EACH_VECTOR (at, count, VECTOR64)
        store_low32(out + at / 2, bits_f64(load_clamped_f64(p, in + at) + ROUNDER_F64));
}

/* Rounds 32 bits at a time. The upper clamp is 2^63 or 2^64, one more than the dtype holds. */
STAGE(store_rounded64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 v = load_clamped_f64(p, in + at);
        vf64 high = affine_f64(v, 0x1p-32, ROUNDER_F64);
        vf64 low = fma_f64(high - ROUNDER_F64, splat_f64(-0x1p32), v) + ROUNDER_F64;
        vu64 integer = (bits_f64(high) << 32) + (bits_f64(low) - bits_f64(splat_f64(ROUNDER_F64)));
        store_u64(out + at, select_u64(v < p->upper.f64, integer, integer - 1));
    }
}

STAGE(store_cut8)
{
    (void)p;
    EACH_VECTOR (at, count, VECTOR32)
        store_low8(out + at / 4, load_u32(in + at));
}

STAGE(store_cut16)
{
    (void)p;
    EACH_VECTOR (at, count, VECTOR32)
        store_low16(out + at / 2, load_u32(in + at));
}

STAGE(store_cut32)
{
    (void)p;
    EACH_VECTOR (at, count, VECTOR64)
        store_low32(out + at / 2, load_u64(in + at));
}

STAGE(store_cut64)
{
    (void)p;
    EACH_VECTOR (at, count, GROUP_BYTES)
        memcpy(out + at / 2, in + at, 8);
}

STAGE(store_widened)
{
    EACH_VECTOR (at, count, VECTOR64 / 2)
        store_u64(out + 2 * at, (load_widened(in + at) << p->widen_shift) + p->widen_base);
}
