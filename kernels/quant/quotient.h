/* Division by a number whose reciprocal is at hand. */
#pragma once

/* With reciprocal = 1 / divisor, this is x / divisor, rounded alike, unless a step overflows or
 * underflows. tests/kernels/quant/test_quotient.c tries every pair of mantissas for which that is
 * in doubt. */
LANE_FN vf32 quotient_by_reciprocal(vf32 x, vf32 divisor, vf32 reciprocal)
{
    const vf32 estimate = x * reciprocal;
    return fma_f32(fma_f32(-divisor, estimate, x), reciprocal, estimate);
}
