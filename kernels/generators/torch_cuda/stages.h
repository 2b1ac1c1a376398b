/* PyTorch's distributions on CUDA: docs/generators.md. */
#pragma once

/* cuRAND's fractions in (0, 1]. */
LANE_FN vf32 curand_fraction_f32(vu32 x)
{
    return affine_f32(f32_from_u32(x), 0x1p-32F, 0x1p-33F);
}

LANE_FN vu64 curand_bits53(vu64 x)
{
    return (x & 0xffffffffU) ^ (x >> 32 << 21);
}

LANE_FN vf64 curand_fraction_f64(vu64 x)
{
    return affine_f64(f64_from_u64(curand_bits53(x)), 0x1p-53, 0x1p-54);
}

STAGE(torch_normals32)
{
    const float step = 0x1.921fb6p-30F; /* 2 pi 2^-32 */
    EACH_PAIR (at, count, VECTOR32) {
        vu32 first, second;
        vf32 cosine, sine;
        load_pairs32(in + at, &first, &second);
        polar_f32(sqrt_f32(minus_2_log_f32(curand_fraction_f32(first))),
                  angle_of_radians(affine_f32(f32_from_u32(second), step, step / 2)), &cosine,
                  &sine);
        store_pairs32(out + at, bits_f32(affine_f32(sine, p->scale.f32, p->shift.f32)),
                      bits_f32(affine_f32(cosine, p->scale.f32, p->shift.f32)));
    }
}

STAGE(torch_normals64)
{
    EACH_PAIR (at, count, VECTOR64) {
        vu64 first, second;
        vf64 cosine, sine;
        load_pairs64(in + at, &first, &second);
        polar_f64(sqrt_f64(minus_2_log_f64(curand_fraction_f64(first))),
                  curand_bits53(second) << 11, &cosine, &sine);
        store_pairs64(out + at, bits_f64(affine_f64(sine, p->scale.f64, p->shift.f64)),
                      bits_f64(affine_f64(cosine, p->scale.f64, p->shift.f64)));
    }
}

/* Where PyTorch's grid-stride loop puts a group's first value: which thread writes it, from which
 * of its Philox blocks, and which word of that block it is. The group's other values come from the
 * next threads. */
struct torch_places {
    uint32_t thread[BATCH], low[BATCH], high[BATCH], word[BATCH];
};

LANE_FN void torch_locate(const struct program *p, struct groups groups, size_t at,
                          uint32_t per_group, struct torch_places *places)
{
    for (size_t g = 0; g < BATCH; g++) {
        const uint32_t index = (uint32_t)group_number(groups, at + g) * per_group;
        const uint32_t turn = index / p->framework.threads;
        const uint64_t block = p->framework.first_block + turn / per_group;
        places->thread[g] = index - turn * p->framework.threads;
        places->low[g] = (uint32_t)block;
        places->high[g] = (uint32_t)(block >> 32);
        places->word[g] = turn % per_group;
    }
}

LANE_FN void torch_blocks(const struct program *p, const struct torch_places *places,
                          uint32_t thread_offset, uint8_t *blocks)
{
    const struct groups listed = {.first = 0, .low = places->low, .high = places->high};
    vu32 words[WAYS][4];
    UNROLL
    for (size_t way = 0; way < WAYS; way++) {
        const uint8_t *threads = (const uint8_t *)(places->thread + way * LANES);
        group_numbers(listed, way * LANES, &words[way][0], &words[way][1]);
        words[way][2] = block_order(load_u32(threads)) + thread_offset;
        words[way][3] = splat_u32(0);
    }
    philox_rounds(p->keys, words, blocks);
}

/* Every value has a Philox block of its own, of which it uses one word. */
LANE_FN void torch_gather(const struct program *p, struct groups groups, size_t count, uint8_t *out,
                          size_t size, bool normal)
{
    for (size_t at = 0; at < count; at += BATCH) {
        struct torch_places places;
        uint8_t blocks[BATCH * GROUP_BYTES];
        torch_locate(p, groups, at, (uint32_t)(GROUP_BYTES / size), &places);
        TILE_UNROLL
        for (size_t to = 0; to < GROUP_BYTES; to += size) {
            torch_blocks(p, &places, (uint32_t)(to / size), blocks);
            if (normal && size == 4)
                torch_normals32(p, blocks, BATCH, blocks);
            else if (normal)
                torch_normals64(p, blocks, BATCH, blocks);
            for (size_t g = 0; g < BATCH; g++) {
                const uint64_t bits =
                    group_bytes_from(blocks + g * GROUP_BYTES, places.word[g] * size);
                memcpy(out + (at + g) * GROUP_BYTES + to, &bits, size);
            }
        }
    }
}

SOURCE(torch_words32)
{
    torch_gather(p, groups, count, out, 4, false);
}

SOURCE(torch_words64)
{
    torch_gather(p, groups, count, out, 8, false);
}

SOURCE(torch_normal32)
{
    torch_gather(p, groups, count, out, 4, true);
}

SOURCE(torch_normal64)
{
    torch_gather(p, groups, count, out, 8, true);
}

/* The first word is the high one. */
STAGE(torch_modulo64)
{
    EACH_VECTOR (at, count, VECTOR64)
        store_u64(out + at, modulo_at(p, swap_halves(load_u64(in + at))));
}

/* A value that rounds to `high` becomes `low`. */
STAGE(torch_uniform32)
{
    EACH_VECTOR (at, count, VECTOR32) {
        vf32 u = curand_fraction_f32(load_u32(in + at));
        vf32 v = round_to_dtype(p, affine_f32(u, p->scale.f32, p->shift.f32));
        store_f32(out + at, select_f32(v == p->framework.high.f32, splat_f32(p->shift.f32), v));
    }
}

STAGE(torch_uniform64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 v = affine_f64(curand_fraction_f64(load_u64(in + at)), p->scale.f64, p->shift.f64);
        store_f64(out + at, select_f64(v == p->framework.high.f64, splat_f64(p->shift.f64), v));
    }
}
