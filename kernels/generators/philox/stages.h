/* The random distributions of generator `philox`, as docs/definitions.md defines them. */
#pragma once

#include "kernels/generators/philox/picks.h"

STAGE(randint32)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_u32(out + at, mul_high32(load_u32(in + at), (uint32_t)p->span) + (uint32_t)p->base);
}

STAGE(randint64)
{
    EACH_VECTOR (at, count, VECTOR64)
        store_u64(out + at, mul_high64(load_u64(in + at), p->span, splat_u64(0)) + p->base);
}

STAGE(randint128)
{
    EACH_PAIR (at, count, VECTOR64) {
        vu64 low, high;
        load_pairs64(in + at, &low, &high);
        vu64 value = mul_high64(high, p->span, mul_high64(low, p->span, splat_u64(0))) + p->base;
        store_pairs64(out + at, value, value);
    }
}

STAGE(bernoulli)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_u32(out + at, select_u32(load_u32(in + at) < (uint32_t)p->span,
                                       splat_u32((uint32_t)p->bits[0]), splat_u32(0)));
}

STAGE(uniform32)
{
    EACH_VECTOR (at, count, VECTOR32) {
        vf32 u = f32_from_i32((vi32)(load_u32(in + at) >> 8)) * 0x1p-24F;
        store_f32(out + at, affine_f32(u, p->scale.f32, p->shift.f32));
    }
}

STAGE(uniform64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 u = f64_from_u64(load_u64(in + at) >> 11) * 0x1p-53;
        store_f64(out + at, affine_f64(u, p->scale.f64, p->shift.f64));
    }
}

/* -2 ln V. */
LANE_FN vf32 square_radius32(vu32 x)
{
    return minus_2_log_f32(
        fma_f32(f32_from_i32((vi32)(x >> 1)), kept_f32(0x1.fffffep-32F), splat_f32(0x1p-32F)));
}

LANE_FN vf64 square_radius64(vu64 x)
{
    return minus_2_log_f64(open_unit_f64(x));
}

/* The bits of two normals. `in` holds a vector of squared radii, and then one of angles. */
LANE_FN void normal_pair32(const struct program *p, const uint8_t *in, vu32 *first, vu32 *second)
{
    vf32 x, y;
    polar_f32(sqrt_f32(load_f32(in)), load_u32(in + VECTOR32), &x, &y);
    const vf32 scale = kept_f32(p->scale.f32), shift = kept_f32(p->shift.f32);
    *first = bits_f32(fma_f32(x, scale, shift));
    *second = bits_f32(fma_f32(y, scale, shift));
}

/* Box and Muller's method, in two loops: a CPU overlaps the iterations of a short loop, but would
 * wait on each step of one long chain. Between them, `out` holds the squared radii and the angles.
 */
STAGE(normal32)
{
    EACH_PAIR (at, count, VECTOR32) {
        vu32 first, second;
        load_pairs32(in + at, &first, &second);
        store_f32(out + at, square_radius32(first));
        store_u32(out + at + VECTOR32, second);
    }
    EACH_PAIR (at, count, VECTOR32) {
        vu32 first, second;
        normal_pair32(p, out + at, &first, &second);
        store_pairs32(out + at, first, second);
    }
}

STAGE(normal64)
{
    EACH_PAIR (at, count, VECTOR64) {
        vu64 first, second;
        load_pairs64(in + at, &first, &second);
        store_f64(out + at, square_radius64(first));
        store_u64(out + at + VECTOR64, second & ~(uint64_t)0xfff);
    }
    EACH_PAIR (at, count, VECTOR64) {
        vf64 x, y;
        polar_f64(sqrt_f64(load_f64(out + at)), load_u64(out + at + VECTOR64), &x, &y);
        store_pairs64(out + at, bits_f64(affine_f64(x, p->scale.f64, p->shift.f64)),
                      bits_f64(affine_f64(y, p->scale.f64, p->shift.f64)));
    }
}

STAGE(lognormal32)
{
    normal32(p, in, count, out);
    EACH_VECTOR (at, count, VECTOR32)
        store_f32(out + at, exp_f32(load_f32(out + at)));
}

STAGE(lognormal64)
{
    normal64(p, in, count, out);
    EACH_VECTOR (at, count, VECTOR64)
        store_f64(out + at, exp_f64(load_f64(out + at)));
}

/* scale is the rate. */
STAGE(exponential32)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_f32(out + at, 0.5F * square_radius32(load_u32(in + at)) / p->scale.f32);
}

/* The logarithm divides too, so a CPU gains by leaving out a division by 1. */
STAGE(exponential64)
{
    if (LANES > 1 && p->scale.f64 == 1) {
        EACH_VECTOR (at, count, VECTOR64)
            store_f64(out + at, 0.5 * square_radius64(load_u64(in + at)));
        return;
    }
    EACH_VECTOR (at, count, VECTOR64)
        store_f64(out + at, 0.5 * square_radius64(load_u64(in + at)) / p->scale.f64);
}

/* M and 1 - M are each rounded from the word, and each tail is a sum of positive terms, so neither
 * loses digits however small it is. */
STAGE(truncated32)
{
    EACH_VECTOR (at, count, VECTOR32) {
        const float mass = p->window.mass.f32;
        vu32 x = load_u32(in + at);
        vf32 m = affine_f32(f32_from_u32(x), 0x1p-32F, 0x1p-33F);
        vf32 rest = affine_f32(f32_from_u32(not_u32(x)), 0x1p-32F, 0x1p-33F);
        vf32 spread = 4.0F * affine_f32(m, mass, p->window.below.f32) *
                      affine_f32(rest, mass, p->window.above.f32);
        vf32 z = quantile_f32(affine_f32(m, mass, p->window.centre.f32), spread);
        store_f32(out + at, affine_f32(z, p->scale.f32, p->shift.f32));
    }
}

STAGE(truncated64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        const double mass = p->window.mass.f64;
        vu64 x = load_u64(in + at);
        vf64 m = affine_f64(f64_from_u64(x), 0x1p-64, 0x1p-65);
        vf64 rest = affine_f64(f64_from_u64(not_u64(x)), 0x1p-64, 0x1p-65);
        vf64 spread = 4.0 * affine_f64(m, mass, p->window.below.f64) *
                      affine_f64(rest, mass, p->window.above.f64);
        vf64 z = quantile_f64(affine_f64(m, mass, p->window.centre.f64), spread);
        store_f64(out + at, affine_f64(z, p->scale.f64, p->shift.f64));
    }
}
