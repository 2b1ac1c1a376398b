/* The distributions that are not random. Their plans number the elements so that the row and the
 * column are bit fields of the index, which spares every kernel a division. */
#pragma once

/* `at` counts values; `index` holds their indices. */
#define EACH_INDEX(per_group, statement)                                                           \
    TILE_UNROLL                                                                                    \
    for (size_t at = 0; at < count * (per_group); at += LANES64) {                                 \
        const vu64 index = value_indices(groups, at, per_group);                                   \
        statement;                                                                                 \
    }

LANE_FN vu64 row_of(const struct program *p, vu64 index)
{
    return index >> p->pattern.complex_bits >> p->pattern.column_bits;
}

LANE_FN vu64 column_of(const struct program *p, vu64 index)
{
    return (index >> p->pattern.complex_bits) & (((uint64_t)1 << p->pattern.column_bits) - 1);
}

/* Zeroes the imaginary parts. */
LANE_FN vu64 real_parts(const struct program *p, vu64 index, vu64 bits)
{
    return bits & ((index & p->pattern.complex_bits) - 1);
}

LANE_FN vu64 identity_at(const struct program *p, vu64 index)
{
    vu64 one = real_parts(p, index, splat_u64(p->bits[0]));
    return select_u64(row_of(p, index) == column_of(p, index), one, splat_u64(0));
}

LANE_FN vf64 range_at(const struct program *p, vu64 index)
{
    return affine_f64(f64_from_u64(index), p->scale.f64, p->shift.f64);
}

LANE_FN vf64 linear_at(const struct program *p, vu64 index)
{
    vf64 start = affine_f64(f64_from_u64(row_of(p, index)), p->pattern.row_step, p->shift.f64);
    vf64 value = fma_f64(f64_from_u64(column_of(p, index)), splat_f64(p->scale.f64), start);
    return as_f64(real_parts(p, index, bits_f64(value)));
}

/* Modulo 2^64, which is exact because the plan found every result to be in range. */
LANE_FN vu64 integer64_at(const struct program *p, vu64 index)
{
    return row_of(p, index) * p->pattern.integer_row_step +
           column_of(p, index) * p->pattern.integer_column_step + p->base;
}

LANE_FN vu64 integer32_at(const struct program *p, vu64 index)
{
    return mul_wide(row_of(p, index), (uint32_t)p->pattern.integer_row_step) +
           mul_wide(column_of(p, index), (uint32_t)p->pattern.integer_column_step) + p->base;
}

SOURCE(constant)
{
    (void)groups;
    EACH_PAIR (at, count, VECTOR64)
        store_pairs64(out + at, splat_u64(p->bits[0]), splat_u64(p->bits[1]));
}

SOURCE(identity32)
{
    EACH_INDEX(4, store_low32(out + 4 * at, identity_at(p, index)));
}

SOURCE(identity64)
{
    EACH_INDEX(2, store_u64(out + 8 * at, identity_at(p, index)));
}

SOURCE(range32)
{
    EACH_INDEX(4, store_as_f32(out + 4 * at, range_at(p, index)));
}

SOURCE(range64)
{
    EACH_INDEX(2, store_f64(out + 8 * at, range_at(p, index)));
}

SOURCE(linear32)
{
    EACH_INDEX(4, store_as_f32(out + 4 * at, linear_at(p, index)));
}

SOURCE(linear64)
{
    EACH_INDEX(2, store_f64(out + 8 * at, linear_at(p, index)));
}

SOURCE(integer32)
{
    EACH_INDEX(4, store_low32(out + 4 * at, integer32_at(p, index)));
}

SOURCE(integer64)
{
    EACH_INDEX(2, store_u64(out + 8 * at, integer64_at(p, index)));
}

LANE_FN vf64 linspace_at(const struct program *p, vu64 index)
{
    const struct spacing *s = &p->linspace;
    const vf64 sum = f64_from_u64(s->last - index) * s->from + f64_from_u64(index) * s->to;
    vf64 value = clamp_f64(sum / s->divisor + s->base, s->least, s->most);
    value = select_f64(index == s->last, splat_f64(s->stop), value);
    return select_f64(index == 0, splat_f64(s->start), value);
}

SOURCE(linspace32)
{
    EACH_INDEX(4, store_as_f32(out + 4 * at, linspace_at(p, index)));
}

SOURCE(linspace64)
{
    EACH_INDEX(2, store_f64(out + 8 * at, linspace_at(p, index)));
}

/* Only the first of consecutive groups takes a division. */
SOURCE(repeated_list)
{
    const struct repeated *list = &p->list;
    const bool is_complex128 = p->element_bytes == GROUP_BYTES;
    const unsigned period = list->count * list->size, step = list->size << p->group_shift;
    unsigned offset = 0;
    for (size_t at = 0; at < count; at++) {
        if (at == 0 || groups.low) {
            const uint64_t index = group_number(groups, at) << p->group_shift;
            offset = (unsigned)(index % list->count) * list->size;
        }
        memcpy(out + at * GROUP_BYTES, list->bytes + offset, GROUP_BYTES);
        if (is_complex128)
            memset(out + at * GROUP_BYTES + 8, 0, 8);
        offset += step;
        if (offset >= period)
            offset -= period;
    }
}
