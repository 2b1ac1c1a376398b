/* The marks of the random overlays, from Philox's words. docs/definitions.md defines them. */
#pragma once

#include "kernels/core/overlay.h"

/* Each word gives one element's mark. */
LANE_FN vu32 rate_marks(const struct rates *rates, vu32 words)
{
    const vu32 draws = words >> 1;
    vu32 marks = splat_u32(0);
    for (unsigned k = 0; k < rates->count; k++)
        marks += (draws - rates->limits[k]) >> 31; /* the borrow */
    return marks;
}

/* Each word gives the marks of four elements, in the result's four low bits. */
LANE_FN vu32 two_of_four_bits(vu32 words)
{
    const uint32_t pairs = 0xca6953U; /* the six ways to set two of four bits, a digit each */
    return (splat_u32(pairs) >> 4 * mul_high32(words, 6)) & 0xfU;
}

/* Moves bit k of four to byte k. */
LANE_FN vu32 bits_to_bytes(vu32 bits)
{
    return (bits * 0x00204081U) & 0x01010101U;
}
