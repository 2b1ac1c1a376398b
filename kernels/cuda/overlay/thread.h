/* What an overlay does to a few consecutive elements of a row, for a CUDA thread. */
#pragma once

#include "kernels/cuda/thread.h"
#include "kernels/overlay/marks.h"

#define MAX_MARKED 16 /* elements */

/* Bits beyond the elements that were asked about mean nothing. */
struct marks {
    uint32_t zeros;    /* a bit for each element; a zero overrides a special */
    uint64_t specials; /* four bits for each: its mark */
};

LANE_FN struct vector overlay_block(const uint32_t *keys, uint64_t stream, uint64_t number)
{
    uint8_t block[GROUP_BYTES];
    vu32 counter[WAYS][4] = {
        {(uint32_t)number, (uint32_t)(number >> 32), (uint32_t)stream, (uint32_t)(stream >> 32)}};
    philox_rounds(keys, counter, block);
    return vector_of(block);
}

/* A *quad* is four elements, from a row-major index that is four times its number. */
LANE_FN uint32_t zeros_of_quad(const struct overlay *overlay, uint64_t quad)
{
    const struct vector block = overlay_block(overlay->sparsity_keys, overlay->stream,
                                              overlay->is_2_of_4 ? quad / 4 : quad);
    if (overlay->is_2_of_4)
        return two_of_four_bits((uint32_t)bytes_from(block, 4 * (quad % 4)));
    const struct rates one = {1, {overlay->sparsity.limits[0]}};
    uint32_t zeros = 0;
    UNROLL
    for (uint32_t k = 0; k < 4; k++)
        zeros |= rate_marks(&one, (uint32_t)bytes_from(block, 4 * k)) << k;
    return zeros;
}

LANE_FN uint64_t specials_of_quad(const struct overlay *overlay, uint64_t quad)
{
    const struct vector block = overlay_block(overlay->special_keys, overlay->stream, quad);
    uint32_t specials = 0;
    NO_UNROLL
    for (unsigned rate = 0; rate < overlay->specials.count; rate++) {
        const struct rates one = {1, {overlay->specials.limits[rate]}};
        UNROLL
        for (uint32_t k = 0; k < 4; k++)
            specials += rate_marks(&one, (uint32_t)bytes_from(block, 4 * k)) << 4 * k;
    }
    return specials;
}

LANE_FN uint32_t outside_triangle(const struct triangle_shape *triangle, uint64_t diagonal)
{
    /* How many elements come before the diagonal, or before the first one past it. */
    int64_t before = triangle->keeps_lower - (int64_t)diagonal;
    if (before < 0)
        before = 0;
    if (before > MAX_MARKED)
        before = MAX_MARKED;
    const uint32_t later = UINT32_MAX << before;
    return triangle->keeps_lower ? later : ~later;
}

/* For `count` elements from a point. */
LANE_FN struct marks marks_from(const struct overlay *overlay, struct point point, uint32_t count)
{
    const uint32_t lead = point.row_major % 4;
    const uint64_t first_quad = point.row_major / 4;
    struct marks marks = {0, 0};
    if (is_sparse(overlay)) {
        NO_UNROLL
        for (uint32_t at = 0; at < lead + count; at += 4)
            marks.zeros |= zeros_of_quad(overlay, first_quad + at / 4) << at;
        marks.zeros >>= lead;
    }
    if (overlay->specials.count > 0) {
        NO_UNROLL
        for (uint32_t at = 0; at < lead + count; at += 4) {
            const uint64_t specials = specials_of_quad(overlay, first_quad + at / 4);
            marks.specials |= at == 0 ? specials >> 4 * lead : specials << 4 * (at - lead);
        }
    }
    if (overlay->triangle.is_used)
        marks.zeros |= outside_triangle(&overlay->triangle, point.diagonal);
    return marks;
}

/* Whether the `k`th element changes, and if so sets *bits. */
LANE_FN bool apply_mark(const struct overlay *overlay, struct marks marks, uint32_t k,
                        uint64_t *bits)
{
    const uint32_t special = (marks.specials >> 4 * k) & 0xf;
    if ((marks.zeros >> k) & 1) {
        *bits = 0;
        return true;
    }
    if (special != 0)
        *bits = overlay->special_bits[special - 1];
    return special != 0;
}
