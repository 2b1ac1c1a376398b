/* Lane operations for AVX-512 F, DQ and BW. scalar.h documents each. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define WAYS 4
#include "kernels/lanes/vector.h"

typedef uint16_t packed16 __attribute__((vector_size(32)));
typedef uint32_t packed32 __attribute__((vector_size(32)));
typedef float packed_f32 __attribute__((vector_size(32)));

LANE_FN bool any32(mask32 mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask); }
LANE_FN bool any64(mask64 mask) { return any32((mask32)mask); }
/* gcc's own ~x waits for whatever its register held, which may be the loop's last turn. */
LANE_FN vu32 not_u32(vu32 x)
{
    return (vu32)_mm512_ternarylogic_epi32((__m512i)x, (__m512i)x, (__m512i)x, 0x55);
}
LANE_FN vu64 not_u64(vu64 x) { return (vu64)not_u32((vu32)x); }

LANE_FN vf32 fma_f32(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
LANE_FN vf64 fma_f64(vf64 a, vf64 b, vf64 c) { return _mm512_fmadd_pd(a, b, c); }
LANE_FN vf32 sqrt_f32(vf32 x) { return _mm512_sqrt_ps(x); }
LANE_FN vf64 sqrt_f64(vf64 x) { return _mm512_sqrt_pd(x); }
LANE_FN vf32 trunc_f32(vf32 x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO); }
LANE_FN vf64 trunc_f64(vf64 x) { return _mm512_roundscale_pd(x, _MM_FROUND_TO_ZERO); }

/* x86's max and min are compare-and-select, and give the second operand on a tie. */
LANE_FN vf32 at_least_f32(vf32 x, vf32 limit) { return _mm512_max_ps(limit, x); }
LANE_FN vf32 at_most_f32(vf32 x, vf32 limit) { return _mm512_min_ps(limit, x); }
LANE_FN vf64 at_least_f64(vf64 x, vf64 limit) { return _mm512_max_pd(limit, x); }
LANE_FN vf64 at_most_f64(vf64 x, vf64 limit) { return _mm512_min_pd(limit, x); }

LANE_FN vf32 f32_from_u32(vu32 x) { return __builtin_convertvector(x, vf32); }
LANE_FN vf64 f64_from_u64(vu64 x) { return __builtin_convertvector(x, vf64); }

LANE_FN vu64 mul_wide(vu64 a, uint32_t b)
{
    return (vu64)_mm512_mul_epu32((__m512i)a, (__m512i)splat_u32(b));
}
LANE_FN void mul_halves(vu32 a, uint32_t b, vu32 *high, vu32 *low)
{
    vu64 even = mul_wide((vu64)a, b);
    vu64 odd = mul_wide((vu64)a >> 32, b);
    *high = (vu32)_mm512_shuffle_ps((__m512)even, (__m512)odd, _MM_SHUFFLE(3, 1, 3, 1));
    *low = a * b;
}
LANE_FN vu32 swap_lanes(vu32 x)
{
    return (vu32)_mm512_shuffle_ps((__m512)x, (__m512)x, _MM_SHUFFLE(3, 1, 2, 0));
}

LANE_FN void load_pairs32(const uint8_t *in, vu32 *first, vu32 *second)
{
    vf32 a = load_f32(in), b = load_f32(in + 64);
    *first = (vu32)_mm512_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0));
    *second = (vu32)_mm512_shuffle_ps(a, b, _MM_SHUFFLE(3, 1, 3, 1));
}
LANE_FN vu32 zip_low32(vu32 a, vu32 b)
{
    return (vu32)_mm512_unpacklo_epi32((__m512i)a, (__m512i)b);
}
LANE_FN vu32 zip_high32(vu32 a, vu32 b)
{
    return (vu32)_mm512_unpackhi_epi32((__m512i)a, (__m512i)b);
}
LANE_FN vu64 zip_low64(vu64 a, vu64 b)
{
    return (vu64)_mm512_unpacklo_epi64((__m512i)a, (__m512i)b);
}
LANE_FN vu64 zip_high64(vu64 a, vu64 b)
{
    return (vu64)_mm512_unpackhi_epi64((__m512i)a, (__m512i)b);
}
#include "kernels/lanes/zips.h"

LANE_FN vu32 block_order(vu32 x)
{
    const vu32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu32)_mm512_permutexvar_epi32((__m512i)order, (__m512i)x);
}

LANE_FN void store_low8(uint8_t *out, vu32 x)
{
    __m128i low = _mm512_cvtepi32_epi8((__m512i)x);
    memcpy(out, &low, sizeof low);
}
LANE_FN void store_low16(uint8_t *out, vu32 x)
{
    packed16 low = __builtin_convertvector(x, packed16);
    memcpy(out, &low, sizeof low);
}
LANE_FN void store_low32(uint8_t *out, vu64 x)
{
    packed32 low = __builtin_convertvector(x, packed32);
    memcpy(out, &low, sizeof low);
}
LANE_FN void store_as_f32(uint8_t *out, vf64 x)
{
    packed_f32 narrow = __builtin_convertvector(x, packed_f32);
    memcpy(out, &narrow, sizeof narrow);
}
LANE_FN vu64 load_widened(const uint8_t *in)
{
    return (vu64)_mm512_cvtepu32_epi64(_mm256_loadu_si256((const __m256i *)in));
}
LANE_FN vf64 load_as_f64(const uint8_t *in)
{
    return _mm512_cvtps_pd(_mm256_loadu_ps((const float *)in));
}

#include "kernels/lanes/minifloat.h"

LANE_FN void store_as_f16(uint8_t *out, vf32 x)
{
    _mm256_storeu_si256((__m256i *)out, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
/* AVX512-BF16 has a conversion, but it flushes subnormals. */
LANE_FN void store_as_bf16(uint8_t *out, vf32 x) { store_low16(out, bf16_bits(x)); }
