/* Lane operations for AVX2 with FMA and F16C. scalar.h documents each. */
#pragma once

#include <immintrin.h>

#define LANES 8
/* More than the registers hold, but spilling costs less than waiting. Tune this on a processor
 * without AVX-512: one that has it likes more, and does not run this code. */
#define WAYS 6
#include "kernels/lanes/vector.h"

LANE_FN bool any32(mask32 mask) { return _mm256_movemask_ps((__m256)mask); }
LANE_FN bool any64(mask64 mask) { return _mm256_movemask_pd((__m256d)mask); }
LANE_FN vu32 not_u32(vu32 x) { return ~x; }
LANE_FN vu64 not_u64(vu64 x) { return ~x; }

LANE_FN vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
LANE_FN vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return _mm256_fmadd_pd(a, b, c); }
LANE_FN vf32 sqrt_f32(vf32 x) { return _mm256_sqrt_ps(x); }
LANE_FN vf64 sqrt_f64(vf64 x) { return _mm256_sqrt_pd(x); }
LANE_FN vf32 trunc_f32(vf32 x) { return _mm256_round_ps(x, _MM_FROUND_TO_ZERO); }
LANE_FN vf64 trunc_f64(vf64 x) { return _mm256_round_pd(x, _MM_FROUND_TO_ZERO); }

/* x86's max and min are compare-and-select, and give the second operand on a tie. */
LANE_FN vf32 at_least_f32(vf32 x, vf32 limit) { return _mm256_max_ps(limit, x); }
LANE_FN vf32 at_most_f32(vf32 x, vf32 limit) { return _mm256_min_ps(limit, x); }
LANE_FN vf64 at_least_f64(vf64 x, vf64 limit) { return _mm256_max_pd(limit, x); }
LANE_FN vf64 at_most_f64(vf64 x, vf64 limit) { return _mm256_min_pd(limit, x); }

/* Each half converts exactly, and their sum rounds once. */
LANE_FN vf32 f32_from_u32(vu32 x)
{
    return fma_f32(f32_from_i32((vi32)(x >> 16)), splat_f32(0x1p16F),
                   f32_from_i32((vi32)(x & 0xffffU)));
}
LANE_FN vf64 f64_from_u64(vu64 x)
{
    vf64 high = (vf64)((x >> 32) | (vu64)splat_f64(0x1p84));
    vf64 low = (vf64)_mm256_blend_epi32((__m256i)x, (__m256i)splat_f64(0x1p52), 0xaa);
    return (high - (0x1p84 + 0x1p52)) + low;
}

LANE_FN vu64 mul_wide(vu64 a, uint32_t b)
{
    return (vu64)_mm256_mul_epu32((__m256i)a, (__m256i)splat_u32(b));
}
LANE_FN void mul_halves(vu32 a, uint32_t b, vu32 *high, vu32 *low)
{
    vu64 even = mul_wide((vu64)a, b);
    vu64 odd = mul_wide((vu64)a >> 32, b);
    *high = (vu32)_mm256_shuffle_ps((__m256)even, (__m256)odd, _MM_SHUFFLE(3, 1, 3, 1));
    *low = a * b;
}
LANE_FN vu32 swap_lanes(vu32 x)
{
    return (vu32)_mm256_shuffle_epi32((__m256i)x, _MM_SHUFFLE(3, 1, 2, 0));
}

LANE_FN void load_pairs32(const uint8_t *in, vu32 *first, vu32 *second)
{
    vf32 a = load_f32(in), b = load_f32(in + 32);
    *first = (vu32)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
    *second = (vu32)_mm256_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
}
LANE_FN vu32 zip_low32(vu32 a, vu32 b)
{
    return (vu32)_mm256_unpacklo_epi32((__m256i)a, (__m256i)b);
}
LANE_FN vu32 zip_high32(vu32 a, vu32 b)
{
    return (vu32)_mm256_unpackhi_epi32((__m256i)a, (__m256i)b);
}
LANE_FN vu64 zip_low64(vu64 a, vu64 b)
{
    return (vu64)_mm256_unpacklo_epi64((__m256i)a, (__m256i)b);
}
LANE_FN vu64 zip_high64(vu64 a, vu64 b)
{
    return (vu64)_mm256_unpackhi_epi64((__m256i)a, (__m256i)b);
}
#include "kernels/lanes/zips.h"

LANE_FN vu32 permute(vu32 x, vu32 order)
{
    return (vu32)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)order);
}
LANE_FN vu32 block_order(vu32 x) { return permute(x, (vu32){0, 2, 4, 6, 1, 3, 5, 7}); }

LANE_FN void store_low8(uint8_t *out, vu32 x)
{
    vu32 bytes = (vu32)_mm256_shuffle_epi8((__m256i)x, (__m256i)splat_u32(0x0c080400));
    _mm_storel_epi64((__m128i *)out, _mm256_castsi256_si128((__m256i)permute(bytes, (vu32){0, 4})));
}
LANE_FN void store_low16(uint8_t *out, vu32 x)
{
    __m256i halves = _mm256_shuffle_epi8((__m256i)x, (__m256i)splat_u64(0x0d0c090805040100));
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(_mm256_permute4x64_epi64(halves, 8)));
}
LANE_FN void store_low32(uint8_t *out, vu64 x)
{
    vu32 low = permute((vu32)x, (vu32){0, 2, 4, 6});
    _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128((__m256i)low));
}
LANE_FN void store_as_f32(uint8_t *out, vf64 x) { _mm_storeu_ps((float *)out, _mm256_cvtpd_ps(x)); }
LANE_FN vu64 load_widened(const uint8_t *in)
{
    return (vu64)_mm256_cvtepu32_epi64(_mm_loadu_si128((const __m128i *)in));
}
LANE_FN vf64 load_as_f64(const uint8_t *in)
{
    return _mm256_cvtps_pd(_mm_loadu_ps((const float *)in));
}

#include "kernels/lanes/minifloat.h"

LANE_FN void store_as_f16(uint8_t *out, vf32 x)
{
    _mm_storeu_si128((__m128i *)out, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
LANE_FN void store_as_bf16(uint8_t *out, vf32 x) { store_low16(out, bf16_bits(x)); }
