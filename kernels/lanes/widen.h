/* 16-bit floats to float32. No value is NaN or infinite. */
#pragma once

#if LANES == 1
LANE_FN vu32 load_low16(const uint8_t *in)
{
    uint16_t low = 0;
    memcpy(&low, in, sizeof low);
    return low;
}
#elif LANES == 8 /* gcc would convert each half by itself, and join them */
LANE_FN vu32 load_low16(const uint8_t *in)
{
    return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)in));
}
#elif LANES == 16
LANE_FN vu32 load_low16(const uint8_t *in)
{
    return (vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)in));
}
#else
LANE_FN vu32 load_low16(const uint8_t *in)
{
    uint16_t low __attribute__((vector_size(2 * LANES)));
    memcpy(&low, in, sizeof low);
    return __builtin_convertvector(low, vu32);
}
#endif

LANE_FN vf32 f32_from_bf16(vu32 bits) { return as_f32(bits << 16); }

/* With its exponent's bias changed, a subnormal is 2^-15 plus half its value. */
LANE_FN vf32 f32_from_f16(vu32 bits)
{
    const vf32 rebiased = as_f32(((bits & 0x7fffU) << 13) + ((127U - 15) << 23));
    const vf32 magnitude = at_most_f32(rebiased, rebiased + rebiased - 0x1p-14F);
    return as_f32(bits_f32(magnitude) | (bits & 0x8000U) << 16);
}
