/* AVX-512 through SIMDe, and the few operations that SIMDe 0.7 lacks. */
#pragma once
#pragma GCC system_header

#include <immintrin.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define JOINED(type, half, low, high)                                                              \
    ((union {                                                                                      \
         half halves[2];                                                                           \
         type whole;                                                                               \
     }){{low, high}}                                                                               \
         .whole)
#define HALF(type, half, x, k)                                                                     \
    ((union {                                                                                      \
         type whole;                                                                               \
         half halves[2];                                                                           \
     }){x}                                                                                         \
         .halves[k])

#undef _mm512_cvtepu32_epi64
#define _mm512_cvtepu32_epi64(x)                                                                   \
    JOINED(__m512i, __m256i, _mm256_cvtepu32_epi64(HALF(__m256i, __m128i, x, 0)),                  \
           _mm256_cvtepu32_epi64(HALF(__m256i, __m128i, x, 1)))

#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(x)                                                                   \
    JOINED(__m512i, __m256i, _mm256_cvtepu16_epi32(HALF(__m256i, __m128i, x, 0)),                  \
           _mm256_cvtepu16_epi32(HALF(__m256i, __m128i, x, 1)))

#undef _mm512_cvtps_pd
#define _mm512_cvtps_pd(x)                                                                         \
    JOINED(__m512d, __m256d, _mm256_cvtps_pd(HALF(__m256, __m128, x, 0)),                          \
           _mm256_cvtps_pd(HALF(__m256, __m128, x, 1)))

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode)                                                                   \
    JOINED(__m256i, __m128i, _mm256_cvtps_ph(HALF(__m512, __m256, x, 0), mode),                    \
           _mm256_cvtps_ph(HALF(__m512, __m256, x, 1), mode))

#undef _mm512_cmpgt_epu16_mask
#define _mm512_cmpgt_epu16_mask(a, b) ((__mmask32)~simde_mm512_cmple_epu16_mask(a, b))

/* SIMDe 0.7 gives this name the wrong arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16(a, b)

typedef unsigned emulated_words __attribute__((vector_size(64)));
typedef unsigned char emulated_bytes __attribute__((vector_size(16)));
#undef _mm512_cvtepi32_epi8
#define _mm512_cvtepi32_epi8(x)                                                                    \
    ((__m128i) __builtin_convertvector((emulated_words)(x), emulated_bytes))
