/* Elementary functions in float32, from IEEE operations alone, so that every target gives the same
 * bits. The order of operations is part of the output. docs/tensors.md has the measured errors. */
#pragma once

#include "kernels/math/coefficients.h"

#define POLYNOMIAL_F32(x, terms) horner_f32(x, terms, (int)(sizeof(terms) / sizeof(float)))
/* Added to a float below 2^22 in size, it leaves the nearest integer in the low bits. */
#define ROUNDER_F32 0x1.8p23F

/* a * b + c for constant b and c. */
LANE_FN vf32 affine_f32(vf32 a, float b, float c)
{
    return fma_f32(a, splat_f32(b), splat_f32(c));
}

LANE_FN vf32 clamp_f32(vf32 x, float lower, float upper)
{
    return at_most_f32(at_least_f32(x, splat_f32(lower)), splat_f32(upper));
}

LANE_FN vf32 horner_f32(vf32 x, const float *terms, int count)
{
    vf32 sum = kept_f32(terms[count - 1]);
    UNROLL
    for (int k = count - 2; k >= 0; k--)
        sum = fma_f32(sum, x, splat_f32(terms[k]));
    return sum;
}

/* -2 ln x for a positive normal x = 2^e (1 + f), with 1 + f in [sqrt(1/2), sqrt(2)). */
LANE_FN vf32 minus_2_log_f32(vf32 x)
{
    const float terms[] = {LOG32_TERMS};
    vu32 exponent = (bits_f32(x) - 0x3f3504f3U) & 0xff800000U; /* e 2^23 */
    vf32 f = as_f32(bits_f32(x) - exponent) - 1.0F;
    return fma_f32(f32_from_i32((vi32)exponent), splat_f32(-0x1.62e43p-23F),
                   f * POLYNOMIAL_F32(f, terms));
}

/* radius (cos, sin) of angle / 2^32 turns. Folding by half turns, not quarters, costs one term more
 * in each polynomial and saves exchanging them. */
LANE_FN void polar_f32(vf32 radius, vu32 angle, vf32 *x, vf32 *y)
{
    const float sine[] = {SIN32_TERMS}, cosine[] = {COS32_TERMS};
    vu32 folded = angle + angle;
    vf32 t = f32_from_i32((vi32)folded) * 0x1p-31F;
    vf32 square = t * t;
    vf32 r = as_f32(bits_f32(radius) ^ ((angle ^ folded) & SIGN32));
    *x = r * POLYNOMIAL_F32(square, cosine);
    *y = (r * t) * POLYNOMIAL_F32(square, sine);
}

/* Overflows to infinity and underflows gradually. x is not NaN. */
LANE_FN vf32 exp_f32(vf32 x)
{
    const float terms[] = {EXP32_TERMS};
    x = clamp_f32(x, -110.0F, 90.0F);
    vf32 rounded = affine_f32(x, 0x1.715476p0F, ROUNDER_F32 + 254);
    vf32 k = rounded - (ROUNDER_F32 + 254);
    vf32 r = fma_f32(k, splat_f32(0x1.05c61p-29F), fma_f32(k, splat_f32(-0x1.62e43p-1F), x));
    /* 2^k as two normal factors. The low bits of `rounded` are their biased exponents' sum. */
    vu32 half = bits_f32(rounded) >> 1;
    return POLYNOMIAL_F32(r, terms) * as_f32(half << 23) * as_f32((bits_f32(rounded) - half) << 23);
}

/* The normal quantile z, from centre = Phi(z) - 1/2 and spread = 4 Phi(z) (1 - Phi(z)). Each must
 * be accurate relative to itself: the first carries z near 0 and the second in the tails, to |z|
 * = 12. */
LANE_FN vf32 quantile_f32(vf32 centre, vf32 spread)
{
    const float near[] = {QUANTILE32_CENTRE_TERMS};
    const float tail[] = {QUANTILE32_TAIL_TERMS}, far[] = {QUANTILE32_FAR_TERMS};
    vf32 w = minus_2_log_f32(spread);
    vf32 ratio = POLYNOMIAL_F32(w - 4.5F, near);
    if (any32(w > 9.0F)) {
        vf32 root = sqrt_f32(w);
        ratio = select_f32(w > 9.0F, POLYNOMIAL_F32(root - 4.5F, tail), ratio);
        ratio = select_f32(w > 36.0F, POLYNOMIAL_F32(root - 9.5F, far), ratio);
    }
    return centre * ratio;
}
