/* Compiled once for each instruction set. */
#include LANES_HEADER

#include "kernels/cpu/isa.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/lanes/greatest.h"
#include "kernels/quant/arithmetic.h"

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

SPECIALISED void encode_as(struct quant_scheme scheme, enum source_type scale_type,
                           bool dequantises, struct runs runs, const float *operands,
                           const float *units)
{
    const size_t whole = runs.width - runs.width % LANES;
    const mask32 is_in_tail = iota_u32() < (uint32_t)(runs.width - whole);
    float *run = runs.values;
    for (size_t k = 0; k < runs.count; k++, run += runs.width) {
        const vf32 operand = splat_f32(operands[k]), unit = splat_f32(units[k]);
        for (size_t at = 0; at < whole; at += LANES)
            store(run + at, as_f32(encode_value(scheme, scale_type, dequantises, load(run + at),
                                                operand, unit)));
        if (whole < runs.width) {
            const vf32 tail = load(run + whole);
            const vu32 encoded = encode_value(scheme, scale_type, dequantises, tail, operand, unit);
            store(run + whole, select_f32(is_in_tail, as_f32(encoded), tail));
        }
    }
}

/* Runs so short that a vector holds several, and its lanes have different scales. */
static void encode_short_runs(const struct quant_plan *quant, struct runs runs,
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
        const vu32 encoded =
            encode_value(quant->scheme, quant->scale_type, quant->part == PART_DEQUANTIZED, values,
                         load(lane_operands), load(lane_units));
        store(runs.values + at, select_f32(iota_u32() < (uint32_t)lanes, as_f32(encoded), values));
    }
}

SPECIALISED struct quant_scheme with_kinds(struct quant_scheme scheme, enum scale_rule rule,
                                           enum code_type code)
{
    scheme.rule = rule;
    scheme.code = code;
    return scheme;
}

static void encode(const struct quant_plan *quant, struct runs runs, const float *operands,
                   const float *units)
{
    const struct quant_scheme scheme = quant->scheme;
    const enum source_type scale_type = quant->scale_type;
    if (2 * runs.width <= LANES)
        encode_short_runs(quant, runs, operands, units);
    else if (quant->part == PART_DEQUANTIZED)
        encode_as(scheme, scale_type, true, runs, operands, units);
    else if (scheme.rule == SCALE_MX && scheme.code == CODE_E2M1) /* these have the least to do */
        encode_as(with_kinds(scheme, SCALE_MX, CODE_E2M1), scale_type, false, runs, operands,
                  units);
    else if (scheme.rule == SCALE_MX)
        encode_as(with_kinds(scheme, SCALE_MX, CODE_E4M3), scale_type, false, runs, operands,
                  units);
    else
        encode_as(scheme, scale_type, false, runs, operands, units);
}

static void narrow(float *words, size_t count, unsigned bits)
{
    uint8_t *bytes = (uint8_t *)words;
    if (bits == 4) {
        for (size_t at = 0; at < 4 * count; at += sizeof(vu64)) {
            const vu64 pairs = load_u64(bytes + at);
            store_low32(bytes + at / 2, (pairs & 0xfU) | ((pairs >> 28) & 0xf0U));
        }
        count /= 2;
    }
    if (bits <= 8) {
        for (size_t at = 0; at < count; at += LANES)
            store_low8(bytes + at, load_u32(bytes + 4 * at));
    } else if (bits == 16) {
        for (size_t at = 0; at < count; at += LANES)
            store_low16(bytes + 2 * at, load_u32(bytes + 4 * at));
    }
}

const struct quant_operations OF_ISA(quant_operations) = {
    .widen = widen,
    .raise_maxima = raise_maxima,
    .find_scales = find_scales,
    .encode = encode,
    .narrow = narrow,
};
