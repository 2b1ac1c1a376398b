/* Stores that round several vectors of float32 to a narrower float at once:
 *
 *     store_pair_as_bf16   two vectors, to the bytes of store_as_bf16
 *     store_quad_as_f8     four, to the bytes of f8_bits
 *
 * Neither clamps. A value beyond a float8's range, as padding may be, spoils only its own byte.
 *
 * On x86 they pack to 16 bits early, so that later instructions take twice as many values. There,
 * as in minifloat_magnitude, adding a power of two rounds x to a float8. That leaves its mantissa
 * in the low half of the sum, and its exponent in the high half. One multiply-add of those halves
 * joins them, as the code times 2^(7 - mantissa_bits). */
#pragma once

#if LANES >= 8

typedef uint16_t vu16 __attribute__((vector_size(4 * LANES)));

/* What the addend has in its low half, to cancel the bias of the sum's exponent. */
LANE_FN uint16_t f8_unbias(int mantissa_bits, int min_exponent)
{
    return (uint16_t)(-(127 + min_exponent + 23 - mantissa_bits) * (1 << mantissa_bits));
}

/* What the multiply-add takes each half times: 1 for the high, a power of two for the low. */
LANE_FN vu32 f8_weights(int mantissa_bits)
{
    return splat_u32(1U << 16 | 1U << (7 - mantissa_bits));
}

LANE_FN vf32 power_of_two(int exponent)
{
    return as_f32(splat_u32((uint32_t)(127 + exponent) << 23));
}

#endif

#if LANES == 16

LANE_FN void store_pair_as_bf16(uint8_t *out, vf32 a, vf32 b)
{
    const vu16 even = {0,  2,  4,  6,  8,  10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30,
                       32, 34, 36, 38, 40, 42, 44, 46, 48, 50, 52, 54, 56, 58, 60, 62};
    const __m512i ones = _mm512_set1_epi16(1);
    const __m512i low = _mm512_permutex2var_epi16((__m512i)a, (__m512i)even, (__m512i)b);
    const __m512i high = _mm512_permutex2var_epi16((__m512i)a, (__m512i)(even + 1), (__m512i)b);
    /* An odd high half tips a tie over. */
    const __m512i dropped = low | (high & ones), half = _mm512_set1_epi16(INT16_MIN);
    _mm512_storeu_si512(
        out, _mm512_mask_add_epi16(high, _mm512_cmpgt_epu16_mask(dropped, half), high, ones));
}

/* Each bit from `yes` where the mask has a 1, else from `no`. gcc would take two instructions. */
LANE_FN vu32 select_bits(uint32_t mask, vu32 yes, vu32 no)
{
    return (vu32)_mm512_ternarylogic_epi32((__m512i)yes, (__m512i)no, (__m512i)splat_u32(mask),
                                           0xe4);
}

/* The addend has the sign of x, which ends in bit 15. */
LANE_FN __m512i scaled_f8(vf32 x, int mantissa_bits, int min_exponent)
{
    enum {
        GREATER_MAGNITUDE_WITH_FIRST_SIGN = 3
    };
    const vf32 normal =
        _mm512_range_ps(x, power_of_two(min_exponent), GREATER_MAGNITUDE_WITH_FIRST_SIGN);
    const vu32 binade = select_bits(0xff800000U, bits_f32(normal),
                                    splat_u32(f8_unbias(mantissa_bits, min_exponent)));
    const vf32 sum = fma_f32(as_f32(binade), power_of_two(23 - mantissa_bits), x);
    return _mm512_madd_epi16((__m512i)sum, (__m512i)f8_weights(mantissa_bits));
}

LANE_FN void store_quad_as_f8(uint8_t *out, const vf32 x[4], int mantissa_bits, int min_exponent)
{
    __m512i codes[2];
    UNROLL
    for (size_t k = 0; k < 2; k++) {
        const vu16 scaled =
            (vu16)_mm512_packs_epi32(scaled_f8(x[2 * k], mantissa_bits, min_exponent),
                                     scaled_f8(x[2 * k + 1], mantissa_bits, min_exponent));
        const vu32 magnitudes = (vu32)(scaled >> (7 - mantissa_bits)), signs = (vu32)(scaled >> 8);
        codes[k] = (__m512i)select_bits(0x007f007fU, magnitudes, signs);
    }
    /* Packs work within each 128 bits, and block_order happens to undo that. */
    store_u32(out, block_order((vu32)_mm512_packus_epi16(codes[0], codes[1])));
}

#elif LANES == 8

LANE_FN void store_pair_as_bf16(uint8_t *out, vf32 a, vf32 b)
{
    const __m256i packed = _mm256_packus_epi32((__m256i)bf16_bits(a), (__m256i)bf16_bits(b));
    store_u32(out, (vu32)_mm256_permute4x64_epi64(packed, _MM_SHUFFLE(3, 1, 2, 0)));
}

LANE_FN __m256i scaled_f8_magnitude(vf32 x, int mantissa_bits, int min_exponent)
{
    const vu32 binade = (vu32)_mm256_max_epu32((__m256i)(bits_f32(x) & 0x7f800000U),
                                               (__m256i)power_of_two(min_exponent)) |
                        f8_unbias(mantissa_bits, min_exponent);
    const vf32 sum = fma_f32(as_f32(binade), power_of_two(23 - mantissa_bits), abs_f32(x));
    return _mm256_madd_epi16((__m256i)sum, (__m256i)f8_weights(mantissa_bits));
}

LANE_FN void store_quad_as_f8(uint8_t *out, const vf32 x[4], int mantissa_bits, int min_exponent)
{
    __m256i magnitudes[2], signs[2];
    UNROLL
    for (size_t k = 0; k < 2; k++) {
        const vf32 a = x[2 * k], b = x[2 * k + 1];
        const vu16 scaled =
            (vu16)_mm256_packs_epi32(scaled_f8_magnitude(a, mantissa_bits, min_exponent),
                                     scaled_f8_magnitude(b, mantissa_bits, min_exponent));
        magnitudes[k] = (__m256i)(scaled >> (7 - mantissa_bits));
        signs[k] = _mm256_packs_epi32((__m256i)a, (__m256i)b); /* saturating keeps the sign */
    }
    const vu32 codes = (vu32)_mm256_packs_epi16(magnitudes[0], magnitudes[1]) |
                       ((vu32)_mm256_packs_epi16(signs[0], signs[1]) & 0x80808080U);
    /* Packs work within each 128 bits. */
    store_u32(out, permute(codes, (vu32){0, 4, 1, 5, 2, 6, 3, 7}));
}

#else

LANE_FN void store_pair_as_bf16(uint8_t *out, vf32 a, vf32 b)
{
    store_as_bf16(out, a);
    store_as_bf16(out + sizeof a / 2, b);
}

LANE_FN void store_quad_as_f8(uint8_t *out, const vf32 x[4], int mantissa_bits, int min_exponent)
{
    UNROLL
    for (size_t k = 0; k < 4; k++)
        store_low8(out + k * LANES, f8_bits(x[k], mantissa_bits, min_exponent));
}

#endif
