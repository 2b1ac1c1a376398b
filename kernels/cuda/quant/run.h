/* Encodes a run of values that share a scale, and stores it with a CUDA thread's widest stores.
 *
 * The bytes are those of encode_value. Here each step takes the whole run, so that the steps branch
 * once for all its values, and conversions take two at a time. */
#pragma once

#include "kernels/cuda/thread.h"
#include "kernels/quant/arithmetic.h"

/* `count` is a constant wherever these functions are inlined: one run or two. */
#define EACH_VALUE(k, count, step)                                                                 \
    UNROLL                                                                                         \
    for (size_t k = 0; (k) < (count); (k) += (step))

/* Values beyond the type's range saturate. */
LANE_FN void round_run(enum source_type type, float *x, size_t count)
{
    if (type == FROM_BFLOAT16) {
        EACH_VALUE (k, count, 1)
            x[k] = as_f32(pack_bf16(0, x[k]));
    } else if (type == FROM_FLOAT16) {
        EACH_VALUE (k, count, 2) {
            const uint32_t pair = pack_f16(x[k], x[k + 1]);
            x[k] = unpack_f16(pair & 0xffffU);
            x[k + 1] = unpack_f16(pair >> 16);
        }
    }
}

/* IEEE division, of values no greater than `maximum`. Far from overflow and underflow, they share
 * one reciprocal, which takes a third of the instructions. */
LANE_FN void divide_run(float *x, size_t count, float divisor, float maximum)
{
    float least = divisor;
    EACH_VALUE (k, count, 1)
        least = fminf(least, fabsf(x[k]));
    if (least >= 0x1p-60F && fmaxf(maximum, divisor) <= 0x1p60F) {
        const float reciprocal = 1 / divisor;
        EACH_VALUE (k, count, 1)
            x[k] = quotient_by_reciprocal(x[k], divisor, reciprocal);
    } else {
        EACH_VALUE (k, count, 1)
            x[k] /= divisor;
    }
}

/* in_units, without the clamp. */
LANE_FN void scale_run(const struct quant_plan *quant, float *x, size_t count, float operand,
                       float maximum)
{
    const enum scale_rule rule = quant->scheme.rule;
    if (rule == SCALE_MX) {
        EACH_VALUE (k, count, 1)
            x[k] *= operand;
    } else if (rule != SCALE_NONE) {
        divide_run(x, count, operand, maximum);
        if (rule == SCALE_SOURCE)
            round_run(quant->scale_type, x, count);
        EACH_VALUE (k, count, 1)
            x[k] += zero_addend(quant->scheme);
    }
}

LANE_FN void clamp_run(const struct quant_scheme *scheme, float *x, size_t count)
{
    EACH_VALUE (k, count, 1)
        x[k] = fminf(fmaxf(x[k], scheme->lowest), scheme->highest);
}

/* Packs the low `bits` of each code, which the rounder has left as its only low bits. */
LANE_FN uint32_t pack_integers(enum code_type code, const float *x, unsigned bits)
{
    uint32_t word = 0;
    UNROLL
    for (unsigned k = 0; k < 32 / bits; k++)
        word |= (nearest_code(code, x[k]) & ((1U << bits) - 1)) << bits * k;
    return word;
}

/* `out` is aligned to 16 bytes, or to 8 if there are just two words. */
LANE_FN void store_words(const uint32_t *words, size_t count, uint8_t *out)
{
    if (count == 2) {
        *(uint64_t *)out = (uint64_t)words[1] << 32 | words[0];
    } else {
        EACH_VALUE (k, count, 4)
            ((struct vector *)out)[k / 4] = vector_of_words(words + k);
    }
}

LANE_FN void store_codes(const struct quant_scheme *scheme, float *x, size_t count, uint8_t *out)
{
    uint32_t words[STRIP_VALUES / 4];
    if (scheme->code == CODE_E4M3) {
        EACH_VALUE (k, count, 4)
            words[k / 4] = pack_word(STORE_E4M3, x + k);
        store_words(words, count / 4, out);
    } else if (scheme->code == CODE_E2M1) {
        EACH_VALUE (k, count, 8)
            words[k / 8] = pack_e2m1(x + k);
        store_words(words, count / 8, out);
    } else if (scheme->code == CODE_INT4) {
        clamp_run(scheme, x, count);
        EACH_VALUE (k, count, 8)
            words[k / 8] = pack_integers(CODE_INT4, x + k, 4);
        store_words(words, count / 8, out);
    } else {
        clamp_run(scheme, x, count);
        EACH_VALUE (k, count, 4)
            words[k / 4] = pack_integers(CODE_INT8, x + k, 8);
        store_words(words, count / 4, out);
    }
}

LANE_FN void store_dequantized(const struct quant_scheme *scheme, float *x, size_t count,
                               float unit, uint8_t *out)
{
    uint32_t words[STRIP_VALUES];
    clamp_run(scheme, x, count);
    if (scheme->code == CODE_E2M1) {
        EACH_VALUE (k, count, 1)
            x[k] = nearest_value(CODE_E2M1, x[k]);
    } else if (scheme->code == CODE_E4M3) {
        EACH_VALUE (k, count, 1)
            x[k] = nearest_value(CODE_E4M3, x[k]);
    } else {
        EACH_VALUE (k, count, 1)
            x[k] = nearest_value(CODE_INT8, x[k]);
    }
    EACH_VALUE (k, count, 1)
        words[k] = bits_f32(x[k] * unit);
    store_words(words, count, out);
}

/* Overwrites `x`. */
LANE_FN void store_run(const struct quant_plan *quant, float *x, size_t count, float maximum,
                       struct block_scale scale, uint8_t *out)
{
    scale_run(quant, x, count, scale.operand, maximum);
    if (quant->part == PART_DEQUANTIZED)
        store_dequantized(&quant->scheme, x, count, scale.unit, out);
    else
        store_codes(&quant->scheme, x, count, out);
}
