/* The samplers of indices make BATCH integers at a time, and write them in any dtype themselves.
 * That takes far fewer CUDA kernels than a draw for each kind of value. */
#pragma once

#include "kernels/lanes/lookups.h"

#define INTEGER_VECTORS (BATCH / LANES64)
/* A row that starts at this index contains no element. */
#define NO_ROW ((uint64_t)3 << 62)

/* Keeps a GPU's compiler from unrolling a loop whose body is large. */
#if LANES == 1
#define ONE_COPY NO_UNROLL
#else
#define ONE_COPY
#endif

LANE_FN uint64_t element_index(const struct program *p, struct groups groups, size_t at)
{
    if (!groups.low)
        return (groups.first << p->group_shift) + at;
    const size_t within_group = at & (((size_t)1 << p->group_shift) - 1);
    return group_number(groups, at >> p->group_shift) << p->group_shift | within_group;
}

LANE_FN vu64 element_indices(const struct program *p, struct groups groups, size_t at)
{
    return value_indices(groups, at, (size_t)1 << p->group_shift);
}

LANE_FN vf64 f64_from_signed(vu64 x)
{
    const vu64 sign = x & SIGN64;
    return as_f64(bits_f64(f64_from_u64(select_u64(sign != 0, -x, x))) | sign);
}

LANE_FN void store_narrow_integers(enum integer_form form, vu32 x, uint8_t *out)
{
    if (form == INTEGER_AS_INT8)
        store_low8(out, x);
    else if (form == INTEGER_AS_INT16)
        store_low16(out, x);
    else if (form == INTEGER_AS_INT32)
        store_u32(out, x);
    else if (form == INTEGER_AS_FLOAT16)
        store_as_f16(out, f32_from_i32((vi32)x));
    else if (form == INTEGER_AS_BFLOAT16)
        store_as_bf16(out, f32_from_i32((vi32)x));
    else
        store_f32(out, f32_from_i32((vi32)x));
}

/* Writes the tile's elements from the `at`th. The dtype holds each of them exactly. */
LANE_FN void store_integers(const struct program *p, const uint64_t integers[BATCH], size_t at,
                            uint8_t *tile)
{
    const enum integer_form form = p->indices.form;
    const uint8_t *in = (const uint8_t *)integers;
    uint8_t *out = tile + at * p->element_bytes;
    if (form == INTEGER_AS_INT64) {
        for (size_t k = 0; k < BATCH; k += LANES64)
            store_u64(out + 8 * k, load_u64(in + 8 * k));
    } else if (form == INTEGER_AS_FLOAT64) {
        for (size_t k = 0; k < BATCH; k += LANES64)
            store_f64(out + 8 * k, f64_from_signed(load_u64(in + 8 * k)));
    } else {
        uint8_t low[4 * BATCH];
        for (size_t k = 0; k < BATCH; k += LANES64)
            store_low32(low + 4 * k, load_u64(in + 8 * k));
        for (size_t k = 0; k < BATCH; k += LANES)
            store_narrow_integers(form, load_u32(low + 4 * k), out + k * p->element_bytes);
    }
}
