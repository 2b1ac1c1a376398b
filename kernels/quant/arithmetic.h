/* The arithmetic of quantisation, over lanes. The order of operations is part of the output: it is
 * that of the libraries named in docs/quantisation.md. Every value is finite. */
#pragma once

#include "kernels/lanes/widen.h"
#include "kernels/math/f32.h"
#include "kernels/quant/block_region.h"

LANE_FN vf32 f32_from_source(enum source_type source, vu32 bits)
{
    if (source == FROM_BFLOAT16)
        return f32_from_bf16(bits);
    if (source == FROM_FLOAT16)
        return f32_from_f16(bits);
    return as_f32(bits);
}

LANE_FN vu32 source_bits(enum source_type source, vf32 x)
{
    if (source == FROM_BFLOAT16)
        return bf16_bits(x);
    if (source == FROM_FLOAT16)
        return f16_bits(x);
    return bits_f32(x);
}

/* The nearest value of a narrower float, ties to even, by way of minifloat_magnitude's addend. x is
 * within that type's range. */
LANE_FN vf32 round_to_minifloat(vf32 x, int mantissa_bits, int min_exponent)
{
    const vf32 least = as_f32(splat_u32((uint32_t)(127 + min_exponent) << 23));
    const vu32 binade = bits_f32(at_least_f32(abs_f32(x), least)) & 0x7f800000U;
    const vf32 addend = as_f32(binade + ((uint32_t)(23 - mantissa_bits) << 23));
    return as_f32(bits_f32(abs_f32(x) + addend - addend) | (bits_f32(x) & SIGN32));
}

LANE_FN vf32 round_to_source(enum source_type source, vf32 x)
{
    if (source == FROM_BFLOAT16)
        return f32_from_bf16(bf16_bits(x));
    if (source == FROM_FLOAT16)
        return round_to_minifloat(x, 10, -14);
    return x;
}

/* The distance from 1 to the next value. */
LANE_FN float source_epsilon(enum source_type source)
{
    if (source == FROM_BFLOAT16)
        return 0x1p-7F;
    if (source == FROM_FLOAT16)
        return 0x1p-10F;
    return 0x1p-23F;
}

struct block_scale {
    vu32 bits;    /* as `part=scales` stores it */
    vf32 operand; /* values are divided by it; under SCALE_MX, multiplied */
    vf32 unit;    /* what a code of 1 stands for */
};

/* The biased exponent of a scale that is a power of two, and at least 0. Rounding up, a maximum
 * whose mantissa is above that of the highest code carries into the next exponent. */
LANE_FN vu32 scale_exponent(const struct quant_scheme *scheme, vf32 maximum)
{
    const vu32 highest = bits_f32(splat_f32(scheme->highest));
    const vu32 carry = ~highest & (scheme->rounds_up ? 0x7fffffU : 0U);
    const vu32 exponent = ((bits_f32(maximum) + carry) >> 23) + 127U, taken = highest >> 23;
    return select_u32(exponent > taken, exponent - taken, splat_u32(0));
}

/* The least scale, 2^-127, is subnormal. In its place torchao divides values by 2^-126, or by 1
 * when it rounds up. */
LANE_FN struct block_scale mx_scale(const struct quant_scheme *scheme, vf32 maximum)
{
    struct block_scale scale;
    scale.bits = scale_exponent(scheme, maximum);
    const mask32 is_least = scale.bits == 0U;
    const vf32 least_operand = splat_f32(scheme->rounds_up ? 1.0F : 0x1p126F);
    scale.operand = select_f32(is_least, least_operand, as_f32((254U - scale.bits) << 23));
    scale.unit = select_f32(is_least, splat_f32(0x1p-127F), as_f32(scale.bits << 23));
    return scale;
}

LANE_FN struct block_scale nvfp4_scale(float reach, float global_scale, vf32 maximum)
{
    const vf32 exact = at_most_f32(maximum / reach * global_scale, splat_f32(448));
    const vf32 rounded = round_to_minifloat(exact, 3, -6);
    const vf32 stored = select_f32(rounded == 0.0F, splat_f32(0.125F), rounded);
    struct block_scale scale;
    scale.bits = f8_bits(stored, 3, -6);
    scale.operand = scale.unit = stored / global_scale;
    return scale;
}

LANE_FN vf32 nearest_scale(float reach, enum source_type type, vf32 maximum)
{
    const vf32 rounded = round_to_source(type, maximum / reach);
    return select_f32(rounded == 0.0F, splat_f32(source_epsilon(type)), rounded);
}

/* As a float32 it is normal, so that its exponent alone gives it. */
LANE_FN vf32 power_scale(const struct quant_scheme *scheme, enum source_type type, vf32 maximum)
{
    const vf32 least = splat_f32(type == FROM_FLOAT16 ? 0x1p-24F : 0x1p-126F);
    return at_least_f32(as_f32(scale_exponent(scheme, maximum) << 23), least);
}

LANE_FN struct block_scale source_scale(const struct quant_scheme *scheme, enum source_type type,
                                        vf32 maximum)
{
    const vf32 stored = scheme->rounds_up ? power_scale(scheme, type, maximum)
                                          : nearest_scale(scheme->reach, type, maximum);
    struct block_scale scale;
    scale.bits = source_bits(type, stored);
    scale.operand = scale.unit = stored;
    return scale;
}

/* `maximum` is the block's greatest magnitude. */
LANE_FN struct block_scale scale_of_block(const struct quant_plan *quant, vf32 maximum)
{
    const struct quant_scheme *scheme = &quant->scheme;
    if (scheme->rule == SCALE_NVFP4)
        return nvfp4_scale(scheme->reach, quant->global_scale, maximum);
    if (scheme->rule == SCALE_SOURCE)
        return source_scale(scheme, quant->scale_type, maximum);
    return mx_scale(scheme, maximum);
}

/* With reciprocal = 1 / divisor, this is x / divisor, rounded alike, unless a step overflows or
 * underflows. tests/kernels/quant/test_quotient.c tries every pair of mantissas for which that is
 * in doubt. */
LANE_FN vf32 quotient_by_reciprocal(vf32 x, vf32 divisor, vf32 reciprocal)
{
    const vf32 estimate = x * reciprocal;
    return fma_f32(fma_f32(-divisor, estimate, x), reciprocal, estimate);
}

/* Added to each quotient: +0 turns -0 into +0, and -0 keeps it, as DeepGEMM does. */
LANE_FN float zero_addend(struct quant_scheme scheme)
{
    return scheme.rounds_up ? -0.0F : 0.0F;
}

/* A value in its block's units, within the codes' range. The range's ends are values of every scale
 * type, so clamping may come before rounding to it. */
LANE_FN vf32 in_units(struct quant_scheme scheme, enum source_type scale_type, vf32 value,
                      vf32 operand)
{
    if (scheme.rule == SCALE_NONE)
        return clamp_f32(value, scheme.lowest, scheme.highest);
    if (scheme.rule == SCALE_MX)
        return clamp_f32(value * operand, scheme.lowest, scheme.highest);
    const vf32 quotient = clamp_f32(value / operand, scheme.lowest, scheme.highest);
    if (scheme.rule == SCALE_SOURCE)
        return round_to_source(scale_type, quotient) + zero_addend(scheme);
    return quotient + zero_addend(scheme);
}

/* The nearest code, in the low byte. A code of four bits has zeros above it there. */
LANE_FN vu32 nearest_code(enum code_type code, vf32 x)
{
    if (code == CODE_E2M1)
        return minifloat_magnitude(abs_f32(x), 1, 0) | ((bits_f32(x) >> 28) & 8U);
    if (code == CODE_E4M3)
        return f8_bits(x, 3, -6);
    if (code == CODE_INT4)
        return bits_f32(x + (ROUNDER_F32 + 8));
    return bits_f32(x + ROUNDER_F32);
}

/* The value of that code. */
LANE_FN vf32 nearest_value(enum code_type code, vf32 x)
{
    if (code == CODE_E2M1)
        return round_to_minifloat(x, 1, 0);
    if (code == CODE_E4M3)
        return round_to_minifloat(x, 3, -6);
    return x + ROUNDER_F32 - ROUNDER_F32;
}

/* A value in its block's units, or what its nearest code stands for. */
LANE_FN vf32 rescaled(struct quant_scheme scheme, enum source_type scale_type, bool dequantises,
                      vf32 value, vf32 operand, vf32 unit)
{
    const vf32 x = in_units(scheme, scale_type, value, operand);
    return dequantises ? nearest_value(scheme.code, x) * unit : x;
}

/* A value's code, or the bits of what that code stands for. */
LANE_FN vu32 encode_value(struct quant_scheme scheme, enum source_type scale_type, bool dequantises,
                          vf32 value, vf32 operand, vf32 unit)
{
    const vf32 x = rescaled(scheme, scale_type, dequantises, value, operand, unit);
    if (dequantises)
        return bits_f32(x);
    return nearest_code(scheme.code, x);
}
