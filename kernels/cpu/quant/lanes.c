/* Compiled once for each instruction set. */
#include LANES_HEADER

#include "kernels/cpu/isa.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/lanes/greatest.h"
#include "kernels/lanes/narrow.h"
#include "kernels/quant/arithmetic.h"
#include "kernels/stages/tile.h"

#include "kernels/math/philox4x32.h"

/* Each call becomes a copy, in which constant arguments leave no branches. */
#define SPECIALISED static inline __attribute__((always_inline))

LANE_FN vf32 load(const float *in)
{
    return load_f32((const uint8_t *)in);
}

LANE_FN void store(float *out, vf32 x)
{
    store_f32((uint8_t *)out, x);
}

static void widen(enum source_type source, const uint8_t *in, size_t count, float *out)
{
    TILE_UNROLL
    for (size_t at = 0; at < count; at += LANES)
        store(out + at, f32_from_source(source, load_low16(in + 2 * at)));
}

SPECIALISED void raise_maxima_of(const float *run, size_t count, size_t width, float *maxima)
{
    const size_t whole = width - width % LANES;
    const mask32 is_in_tail = iota_u32() < (uint32_t)(width - whole);
    for (size_t k = 0; k < count; k++, run += width) {
        vf32 most = splat_f32(maxima[k]);
        for (size_t at = 0; at < whole; at += LANES)
            most = at_least_f32(most, abs_f32(load(run + at)));
        if (whole < width)
            most = at_least_f32(most, select_f32(is_in_tail, abs_f32(load(run + whole)), most));
        maxima[k] = greatest_lane(most);
    }
}

static void raise_maxima_singly(const float *values, size_t count, float *maxima)
{
    for (size_t at = 0; at < count; at += LANES) {
        const vf32 before = load(maxima + at);
        const vf32 raised = at_least_f32(before, abs_f32(load(values + at)));
        store(maxima + at, select_f32(iota_u32() < (uint32_t)(count - at), raised, before));
    }
}

static void raise_maxima(struct runs runs, float *maxima)
{
    if (runs.width == 1)
        raise_maxima_singly(runs.values, runs.count, maxima);
    else if (runs.width == 16)
        raise_maxima_of(runs.values, runs.count, 16, maxima);
    else if (runs.width == 32)
        raise_maxima_of(runs.values, runs.count, 32, maxima);
    else
        raise_maxima_of(runs.values, runs.count, runs.width, maxima);
}

/* In two loops, so that a mispredicted branch does not hold up the multiplications. */
static size_t screen(const struct program *restrict p, uint64_t first, size_t count, uint32_t limit,
                     uint32_t passed[SCREENED_GROUPS])
{
    const struct groups groups = {.first = first};
    uint32_t distances[SCREENED_GROUPS]; /* all ones for a group that fails */
    size_t padded = 0, passes = 0;
    for (; padded < count; padded += BATCH) {
        vu32 words[WAYS][4];
        philox_groups(p, groups, padded, words);
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            const size_t at = padded + way * LANES;
            const mask32 is_low = (words[way][0] < limit) | (words[way][2] < limit);
            store_u32(
                (uint8_t *)(distances + at),
                select_u32(is_low, block_order(iota_u32()) + (uint32_t)at, splat_u32(UINT32_MAX)));
        }
    }
    for (size_t at = 0; at < count; at += LANES) {
        if (!any32((vi32)load_u32((const uint8_t *)(distances + at)) >= 0))
            continue;
        for (size_t lane = 0; lane < LANES; lane++) {
            passed[passes] = distances[at + lane];
            passes += distances[at + lane] < count;
        }
    }
    return passes;
}

static void find_scales(const struct quant_plan *quant, const float *maxima, size_t count,
                        struct block_scales scales)
{
    for (size_t at = 0; at < count; at += LANES) {
        const struct block_scale scale = scale_of_block(quant, load(maxima + at));
        store(scales.bits + at, as_f32(scale.bits));
        store(scales.operands + at, scale.operand);
        store(scales.units + at, scale.unit);
    }
}

static void read_scales(const struct quant_plan *quant, size_t count, struct block_scales scales)
{
    for (size_t at = 0; at < count; at += LANES) {
        const vf32 scale = f32_from_source(quant->scale_type, bits_f32(load(scales.bits + at)));
        store(scales.operands + at, scale);
        store(scales.units + at, scale);
    }
}

SPECIALISED void rescale_as(struct quant_scheme scheme, enum source_type scale_type,
                            bool dequantises, struct runs runs, const float *operands,
                            const float *units)
{
    const size_t whole = runs.width - runs.width % LANES;
    const mask32 is_in_tail = iota_u32() < (uint32_t)(runs.width - whole);
    float *run = runs.values;
    for (size_t k = 0; k < runs.count; k++, run += runs.width) {
        const vf32 operand = splat_f32(operands[k]), unit = splat_f32(units[k]);
        for (size_t at = 0; at < whole; at += LANES)
            store(run + at,
                  rescaled(scheme, scale_type, dequantises, load(run + at), operand, unit));
        if (whole < runs.width) {
            const vf32 tail = load(run + whole);
            const vf32 result = rescaled(scheme, scale_type, dequantises, tail, operand, unit);
            store(run + whole, select_f32(is_in_tail, result, tail));
        }
    }
}

/* Runs so short that a vector holds several, and its lanes have different scales. */
static void rescale_short_runs(const struct quant_plan *quant, struct runs runs,
                               const float *operands, const float *units)
{
    const size_t total = runs.count * runs.width;
    float lane_operands[LANES] = {0}, lane_units[LANES] = {0};
    size_t run = 0, passed = 0;
    for (size_t at = 0; at < total; at += LANES) {
        const size_t lanes = min_u64(LANES, total - at);
        for (size_t lane = 0; lane < lanes; lane++) {
            lane_operands[lane] = operands[run];
            lane_units[lane] = units[run];
            if (++passed == runs.width) {
                passed = 0;
                run++;
            }
        }
        const vf32 values = load(runs.values + at);
        const vf32 result =
            rescaled(quant->scheme, quant->scale_type, quant->part == PART_DEQUANTIZED, values,
                     load(lane_operands), load(lane_units));
        store(runs.values + at, select_f32(iota_u32() < (uint32_t)lanes, result, values));
    }
}

SPECIALISED struct quant_scheme with_rule(struct quant_scheme scheme, enum scale_rule rule)
{
    scheme.rule = rule;
    return scheme;
}

static void rescale(const struct quant_plan *quant, struct runs runs, const float *operands,
                    const float *units)
{
    const struct quant_scheme scheme = quant->scheme;
    const enum source_type scale_type = quant->scale_type;
    if (2 * runs.width <= LANES)
        rescale_short_runs(quant, runs, operands, units);
    else if (quant->part == PART_DEQUANTIZED)
        rescale_as(scheme, scale_type, true, runs, operands, units);
    else if (scheme.rule == SCALE_MX) /* these have the least to do */
        rescale_as(with_rule(scheme, SCALE_MX), scale_type, false, runs, operands, units);
    else
        rescale_as(scheme, scale_type, false, runs, operands, units);
}

static void narrow(float *words, size_t count, unsigned bits)
{
    uint8_t *bytes = (uint8_t *)words;
    if (bits == 8) {
        for (size_t at = 0; at < count; at += LANES)
            store_low8(bytes + at, load_u32(bytes + 4 * at));
    } else if (bits == 16) {
        for (size_t at = 0; at < count; at += LANES)
            store_low16(bytes + 2 * at, load_u32(bytes + 4 * at));
    }
}

/* A byte for each value, with the sign in bit 7. */
SPECIALISED void pack_minifloats(float *values, size_t count, int mantissa_bits, int min_exponent)
{
    for (size_t at = 0; at < count; at += (size_t)4 * LANES) {
        vf32 quad[4];
        UNROLL
        for (size_t k = 0; k < 4; k++)
            quad[k] = load(values + at + k * LANES);
        store_quad_as_f8((uint8_t *)values + at, quad, mantissa_bits, min_exponent);
    }
}

/* A code's top bit may be in bit 7 of its byte, in place of bit 3. */
static void pack_pairs(uint8_t *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += VECTOR32) {
        const vu32 four = load_u32(bytes + at);
        const vu32 codes = (four | four >> 4) & 0x0f0f0f0fU;
        const vu32 pairs = codes | codes >> 4;
        store_low16(bytes + at / 2, (pairs & 0xffU) | (pairs >> 8 & 0xff00U));
    }
}

static void pack_codes(enum code_type code, float *values, size_t count, unsigned bits)
{
    uint8_t *bytes = (uint8_t *)values;
    if (code == CODE_E4M3) {
        pack_minifloats(values, count, 3, -6);
    } else if (code == CODE_E2M1) {
        pack_minifloats(values, count, 1, 0);
    } else {
        for (size_t at = 0; at < count; at += LANES)
            store_low8(bytes + at, nearest_code(code, load(values + at)));
    }
    if (bits == 4)
        pack_pairs(bytes, count);
}

const struct quant_operations OF_ISA(quant_operations) = {
    .widen = widen,
    .raise_maxima = raise_maxima,
    .screen = screen,
    .find_scales = find_scales,
    .read_scales = read_scales,
    .rescale = rescale,
    .pack_codes = pack_codes,
    .narrow = narrow,
};
