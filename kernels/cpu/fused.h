/* The two commonest draws with their source and transform as one, for a CPU.
 * They give the same bits as the separate stages, in fewer instructions. */
#pragma once

#include <assert.h>
#include <stdalign.h>

/* From this scale on, a 2^24th of the scale is a normal float, and so exact. */
#define LEAST_FUSED_SCALE 0x1p-102F

/* Transforms the words while they are in registers. */
SOURCE(fused_uniform32)
{
    const float step = p->scale.f32 * 0x1p-24F, shift = p->shift.f32;
    for (size_t at = 0; at < count; at += BATCH) {
        if (groups.destination != out) /* these stores are spread out, and need no help */
            fetch_ahead(p, groups, at, BATCH);
        vu32 words[WAYS][4];
        philox_groups(p, groups, at, words);
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            swap_odd_words(words[way]);
            UNROLL
            for (size_t k = 0; k < 4; k++) {
                const vf32 steps = f32_from_i32((vi32)(words[way][k] >> 8));
                words[way][k] = bits_f32(affine_f32(steps, step, shift));
            }
            store_blocks(out + (at + way * LANES) * GROUP_BYTES, words[way]);
        }
    }
}

#define PLANE_GROUPS 384 /* the most at a time, and a multiple of every batch */

/* `planes` has a vector for each of a block's four words, so the radii and the angles are apart
 * from the start. */
SOURCE(fused_normal32)
{
    alignas(64) uint8_t planes[PLANE_GROUPS * GROUP_BYTES];
    assert(count <= PLANE_GROUPS);
    for (size_t at = 0; at < count; at += BATCH) {
        fetch_ahead(p, groups, at, BATCH);
        vu32 words[WAYS][4];
        philox_groups(p, groups, at, words);
        UNROLL
        for (size_t way = 0; way < WAYS; way++) {
            swap_odd_words(words[way]);
            UNROLL
            for (size_t k = 0; k < 4; k++)
                store_u32(planes + (at + way * LANES) * GROUP_BYTES + k * VECTOR32, words[way][k]);
        }
    }
    EACH_PAIR (at, count, VECTOR32)
        store_f32(planes + at, square_radius32(load_u32(planes + at)));
    for (size_t at = 0; at < count * GROUP_BYTES; at += 4 * VECTOR32) {
        vu32 values[4];
        normal_pair32(p, planes + at, &values[0], &values[1]);
        normal_pair32(p, planes + at + 2 * VECTOR32, &values[2], &values[3]);
        store_blocks(out + at, values);
    }
}
