/* MT19937, and PyTorch's distributions on the CPU: docs/generators.md. They never run on a GPU. */
#pragma once

#include "kernels/generators/torch_cpu/twister.h"

LANE_FN vu32 load_words(const uint32_t *words)
{
    return load_u32((const uint8_t *)words);
}

/* A new word needs none of the 226 before it, so a whole vector can be made at once. */
static void mt_twist(uint32_t *words, size_t count)
{
    TILE_UNROLL
    for (size_t k = 0; k < count; k += LANES) {
        vu32 y = (load_words(words + k) & SIGN32) | (load_words(words + k + 1) & ~SIGN32);
        vu32 if_odd = (0U - (y & 1U)) & 0x9908b0dfU;
        store_u32((uint8_t *)(words + k + TWISTER_WORDS),
                  load_words(words + k + 397) ^ (y >> 1) ^ if_odd);
    }
}

static void mt_temper(const uint32_t *words, size_t count, uint8_t *out)
{
    TILE_UNROLL
    for (size_t k = 0; k < count; k += LANES) {
        vu32 y = load_words(words + k);
        y ^= y >> 11;
        y ^= (y << 7) & 0x9d2c5680U;
        y ^= (y << 15) & 0xefc60000U;
        store_u32(out + 4 * k, y ^ (y >> 18));
    }
}

#define SUMS ((size_t)13) /* vectors to keep in registers; 13 x 16 divides a state's words */

static void mt_combine(const uint32_t *words, const uint64_t polynomial[POLYNOMIAL_LIMBS],
                       uint32_t state[TWISTER_WORDS])
{
    for (size_t first = 0; first < TWISTER_WORDS; first += SUMS * LANES) {
        vu32 sums[SUMS] = {0};
        for (size_t limb = 0; limb < POLYNOMIAL_LIMBS; limb++) {
            for (uint64_t terms = polynomial[limb]; terms != 0; terms &= terms - 1) {
                const uint32_t *from = words + first + 64 * limb + __builtin_ctzll(terms);
                UNROLL
                for (size_t k = 0; k < SUMS; k++)
                    sums[k] ^= load_words(from + k * LANES);
            }
        }
        UNROLL
        for (size_t k = 0; k < SUMS; k++)
            store_u32((uint8_t *)(state + first + k * LANES), sums[k]);
    }
}

/* Fractions in [0, 1), from the low 24 bits of a word or the low 53 of two, the first one high. */
LANE_FN vf32 mt_fraction_f32(vu32 word)
{
    return f32_from_i32((vi32)(word & 0xffffffU)) * 0x1p-24F;
}

LANE_FN vf64 mt_fraction_f64(vu64 words)
{
    return f64_from_u64(swap_halves(words) & 0x1fffffffffffffU) * 0x1p-53;
}

/* A value that rounds to `high` becomes `low`. */
static void mt_uniform32(const struct program *restrict p, uint8_t *tile, size_t count)
{
    EACH_VECTOR (at, count, VECTOR32) {
        vf32 u = mt_fraction_f32(load_u32(tile + at));
        vf32 v = round_to_dtype(p, affine_f32(u, p->scale.f32, p->shift.f32));
        store_f32(tile + at, select_f32(v == p->framework.high.f32, splat_f32(p->shift.f32), v));
    }
}

static void mt_uniform64(const struct program *restrict p, uint8_t *tile, size_t count)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 v = affine_f64(mt_fraction_f64(load_u64(tile + at)), p->scale.f64, p->shift.f64);
        store_f64(tile + at, select_f64(v == p->framework.high.f64, splat_f64(p->shift.f64), v));
    }
}

/* PyTorch's AVX2 build takes its logarithm, sine and cosine from Cephes. These two functions have
 * those coefficients, lowest power first, and round exactly where that build does. */
LANE_FN vf32 cephes_log(vf32 positive)
{
    const float terms[] = {3.3333331174e-1F,  -2.4999993993e-1F, 2.0000714765e-1F,
                           -1.6668057665e-1F, 1.4249322787e-1F,  -1.2420140846e-1F,
                           1.1676998740e-1F,  -1.1514610310e-1F, 7.0376836292e-2F};
    vu32 exponent = (bits_f32(positive) - 0x3f3504f3U) & 0xff800000U; /* e 2^23 */
    vf32 x = as_f32(bits_f32(positive) - exponent) - 1.0F; /* 1 + x is in [sqrt(1/2), sqrt(2)) */
    vf32 e = f32_from_i32((vi32)exponent) * 0x1p-23F;
    vf32 square = x * x;
    vf32 y = fma_f32(POLYNOMIAL_F32(x, terms) * x, square, e * -2.12194440e-4F) - square * 0.5F;
    return fma_f32(e, splat_f32(0.693359375F), x + y);
}

LANE_FN void cephes_sincos(vf32 radians, vf32 *sine, vf32 *cosine)
{
    const float sine_terms[] = {-1.6666654611e-1F, 8.3321608736e-3F, -1.9515295891e-4F};
    const float cosine_terms[] = {4.166664568298827e-2F, -1.388731625493765e-3F,
                                  2.443315711809948e-5F};
    vu32 octant = ((vu32)i32_from_f32(radians * 1.27323954473516F) + 1U) & ~1U;
    vf32 j = f32_from_i32((vi32)octant);
    vf32 x = fma_f32(j, splat_f32(-0.78515625F), radians); /* pi/4, in three parts */
    x = fma_f32(j, splat_f32(-2.4187564849853515625e-4F), x);
    x = fma_f32(j, splat_f32(-3.77489497744594108e-8F), x);
    vf32 square = x * x;
    vf32 c = fma_f32(POLYNOMIAL_F32(square, cosine_terms) * square, square, square * -0.5F) + 1.0F;
    vf32 s = fma_f32(POLYNOMIAL_F32(square, sine_terms) * square, x, x);
    mask32 is_swapped = (octant & 2U) != 0;
    *sine = as_f32(bits_f32(select_f32(is_swapped, c, s)) ^ ((octant << 29) & SIGN32));
    *cosine = as_f32(bits_f32(select_f32(is_swapped, s, c)) ^ (((octant + 2U) << 29) & SIGN32));
}

LANE_FN void mt_box_muller32(const struct program *p, vu32 for_radius, vu32 for_angle, vf32 *x,
                             vf32 *y)
{
    vf32 sine, cosine;
    vf32 radius = sqrt_f32(cephes_log(1.0F - mt_fraction_f32(for_radius)) * -2.0F);
    cephes_sincos(mt_fraction_f32(for_angle) * 0x1.921fb6p2F, &sine, &cosine);
    *x = affine_f32(radius * cosine, p->scale.f32, p->shift.f32);
    *y = affine_f32(radius * sine, p->scale.f32, p->shift.f32);
}

/* Normals come in sixteens: values j and j + 8 are one pair of Box-Muller. */
#if LANES == 16
/* Two sixteens at once. The vector that straddles them has the angles of the first sixteen and the
 * radii of the second, each in the lanes where they are wanted. */
static void mt_normal32(const struct program *restrict p, uint8_t *tile, size_t count)
{
    const mask32 is_first = iota_u32() < 8;
    EACH_PAIR (at, count, VECTOR32) {
        uint8_t *first = tile + at, *middle = first + VECTOR32 / 2, *second = first + VECTOR32;
        vf32 x, y;
        mt_box_muller32(p, select_u32(is_first, load_u32(first), load_u32(middle)),
                        select_u32(is_first, load_u32(middle), load_u32(second)), &x, &y);
        store_f32(first, x);
        store_f32(second, y);
        store_f32(middle, select_f32(is_first, y, x));
    }
}
#else
static void mt_normal32(const struct program *restrict p, uint8_t *tile, size_t count)
{
    const size_t half = 8 * sizeof(float);
    EACH_PAIR (start, count, half) {
        for (uint8_t *at = tile + start; at < tile + start + half; at += VECTOR32) {
            vf32 x, y;
            mt_box_muller32(p, load_u32(at), load_u32(at + half), &x, &y);
            store_f32(at, x);
            store_f32(at + half, y);
        }
    }
}
#endif

/* PyTorch calls the C library here. Our own functions give the same bits on every machine. */
static void mt_normal64(const struct program *restrict p, uint8_t *tile, size_t count)
{
    const size_t half = 8 * sizeof(double);
    EACH_PAIR (start, count, half) {
        for (uint8_t *at = tile + start; at < tile + start + half; at += VECTOR64) {
            vf64 x, y;
            vf64 radius = sqrt_f64(minus_2_log_f64(1.0 - mt_fraction_f64(load_u64(at))));
            polar_f64(radius, swap_halves(load_u64(at + half)) << 11, &x, &y);
            store_f64(at, affine_f64(x, p->scale.f64, p->shift.f64));
            store_f64(at + half, affine_f64(y, p->scale.f64, p->shift.f64));
        }
    }
}

static const struct torch_cpu_operations torch_cpu_operations = {
    .twist = mt_twist,
    .temper = mt_temper,
    .combine = mt_combine,
    .uniform32 = mt_uniform32,
    .uniform64 = mt_uniform64,
    .normal32 = mt_normal32,
    .normal64 = mt_normal64,
};
