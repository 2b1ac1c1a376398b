/* Elementary functions in float64: the counterparts of f32.h, which documents them. */
#pragma once

#include "kernels/math/coefficients.h"

#define POLYNOMIAL_F64(x, terms) horner_f64(x, terms, (int)(sizeof(terms) / sizeof(double)))
#define ROUNDER_F64 0x1.8p52
#define MANTISSA64 0x000fffffffffffffU
#define ONE64 0x3ff0000000000000U

LANE_FN vf64 affine_f64(vf64 a, double b, double c)
{
    return fma_f64(a, splat_f64(b), splat_f64(c));
}

LANE_FN vf64 clamp_f64(vf64 x, double lower, double upper)
{
    return at_most_f64(at_least_f64(x, splat_f64(lower)), splat_f64(upper));
}

/* 1 + mantissa 2^-52. */
LANE_FN vf64 one_point_f64(vu64 mantissa)
{
    return as_f64(mantissa | ONE64);
}

LANE_FN vf64 horner_f64(vf64 x, const double *terms, int count)
{
    vf64 sum = splat_f64(terms[count - 1]);
    UNROLL
    for (int k = count - 2; k >= 0; k--)
        sum = fma_f64(sum, x, splat_f64(terms[k]));
    return sum;
}

/* With s = f / (2 + f), ln(1 + f) = 2 atanh(s) = f - s f + 2 s^3 / 3 + ... The leading f is exact,
 * so the division's rounding touches only the smaller terms. */
LANE_FN vf64 minus_2_log_f64(vf64 x)
{
    const double terms[] = {LOG64_TERMS};
    const uint64_t root_half = 0x3fe6a09e667f3bcdU;
    vu64 shifted = bits_f64(x) + (ONE64 - root_half);
    vf64 exponent = as_f64((shifted >> 52) | 0x4330000000000000U) - (0x1p52 + 1023);
    vf64 twice_f = affine_f64(as_f64((shifted & MANTISSA64) + root_half), 2.0, -2.0);
    vf64 s = twice_f / (twice_f + 4.0);
    vf64 square = s * s;
    vf64 log = fma_f64(s, fma_f64(square, POLYNOMIAL_F64(square, terms), twice_f), -twice_f);
    return fma_f64(exponent, splat_f64(-0x1.62e42fefa39efp0), log);
}

/* The angle is in units of 2^-64 turns, and its low 11 bits are ignored. */
LANE_FN void polar_f64(vf64 radius, vu64 angle, vf64 *x, vf64 *y)
{
    const double sine[] = {SIN64_TERMS}, cosine[] = {COS64_TERMS};
    vu64 turned = angle + (SIGN64 >> 1);
    vf64 t = affine_f64(one_point_f64((turned >> 11) & MANTISSA64), 2.0, -3.0);
    vf64 square = t * t;
    vf64 r = as_f64(bits_f64(radius) ^ (turned & SIGN64));
    *x = r * POLYNOMIAL_F64(square, cosine);
    *y = (r * t) * POLYNOMIAL_F64(square, sine);
}

LANE_FN vf64 exp_f64(vf64 x)
{
    const double terms[] = {EXP64_TERMS};
    x = clamp_f64(x, -750.0, 710.0);
    vf64 rounded = affine_f64(x, 0x1.71547652b82fep0, ROUNDER_F64 + 2046);
    vf64 k = rounded - (ROUNDER_F64 + 2046);
    vf64 r = fma_f64(k, splat_f64(-0x1.62e42fefa39efp-1), x);
    r = fma_f64(k, splat_f64(-0x1.abc9e3b39803fp-56), r);
    vu64 half = bits_f64(rounded) >> 1;
    return POLYNOMIAL_F64(r, terms) * as_f64(half << 52) * as_f64((bits_f64(rounded) - half) << 52);
}

/* To |z| = 14. */
LANE_FN vf64 quantile_f64(vf64 centre, vf64 spread)
{
    const double near[] = {QUANTILE64_CENTRE_TERMS};
    const double tail[] = {QUANTILE64_TAIL_TERMS}, far[] = {QUANTILE64_FAR_TERMS};
    vf64 w = minus_2_log_f64(spread);
    vf64 ratio = POLYNOMIAL_F64(w - 4.5, near);
    if (any64(w > 9.0)) {
        vf64 root = sqrt_f64(w);
        ratio = select_f64(w > 9.0, POLYNOMIAL_F64(root - 4.5, tail), ratio);
        if (any64(w > 36.0))
            ratio = select_f64(w > 36.0, POLYNOMIAL_F64(root - 10.0, far), ratio);
    }
    return centre * ratio;
}
