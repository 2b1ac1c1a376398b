/* JAX's distributions over Threefry2x32-20, in its partitionable layout: docs/generators.md. */
#pragma once

#define THREEFRY_WAYS 4

/* Turns counters into random words, in place. keys[0..2] are the key schedule. */
LANE_FN void threefry_rounds(const uint32_t *keys, vu32 x0[THREEFRY_WAYS], vu32 x1[THREEFRY_WAYS],
                             int ways)
{
    UNROLL
    for (uint32_t round = 0; round <= 20; round++) {
        /* Threefry's eight rotations, one to a byte, the first lowest. */
        const int rotation = (int)(0x18101d11061a0f0dU >> 8 * (round % 8) & 0xff);
        UNROLL
        for (int way = 0; way < ways; way++) {
            if (round % 4 == 0) {
                x0[way] += keys[round / 4 % 3];
                x1[way] += keys[(round / 4 + 1) % 3] + round / 4;
            }
            if (round < 20) {
                x0[way] += x1[way];
                x1[way] = (x1[way] << rotation | x1[way] >> (32 - rotation)) ^ x0[way];
            }
        }
    }
}

/* Value i is the Threefry block with the counter i; a group has 2^shift values. */
LANE_FN void jax_words(const struct program *p, struct groups groups, size_t count, uint8_t *out,
                       int shift)
{
    for (size_t at = 0; at < count; at += LANES) {
        vu32 low, high, x0[THREEFRY_WAYS], x1[THREEFRY_WAYS], words[4];
        fetch_ahead(p, groups, at, LANES);
        group_numbers(groups, at, &low, &high);
        UNROLL
        for (uint32_t k = 0; k < THREEFRY_WAYS; k++) {
            x0[k] = high << shift | low >> (32 - shift);
            x1[k] = low << shift | k;
        }
        threefry_rounds(p->keys, x0, x1, 1 << shift);
        UNROLL
        for (size_t k = 0; k < 4; k++) {
            if (shift == 2) /* a 32-bit value folds its block's two words together */
                words[k] = x0[k] ^ x1[k];
            else /* a 64-bit value has x1 as its low word */
                words[k] = k % 2 ? x0[k / 2] : x1[k / 2];
        }
        store_blocks(out + at * GROUP_BYTES, words);
    }
}

SOURCE(jax_words32)
{
    jax_words(p, groups, count, out, 2);
}

SOURCE(jax_words64)
{
    jax_words(p, groups, count, out, 1);
}

/* The mantissa is the top of the word's low 8, 16 or 32 bits. XLA fuses the multiply and the add
 * only in float32 and float64. */
LANE_FN vf32 jax_uniform_f32(const struct program *p, vu32 x)
{
    if (p->store != STORE_F16 && p->store != STORE_BF16)
        return affine_f32(fraction_f32(x >> 9), p->scale.f32, p->shift.f32);
    vu32 mantissa = x >> (p->store == STORE_F16 ? 6 : 1);
    return scale_unfused(p, fraction_f32(mantissa << p->framework.unused_bits));
}

LANE_FN vf64 jax_uniform_f64(const struct program *p, vu64 x)
{
    return affine_f64(one_point_f64(x >> 12) - 1.0, p->scale.f64, p->shift.f64);
}

STAGE(jax_uniform32)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_f32(out + at, jax_uniform_f32(p, load_u32(in + at)));
}

STAGE(jax_uniform64)
{
    EACH_VECTOR (at, count, VECTOR64)
        store_f64(out + at, jax_uniform_f64(p, load_u64(in + at)));
}

/* XLA's erfinv: the coefficients of M. Giles, "Approximating the erfinv function". */
LANE_FN vf32 jax_erfinv(vf32 x)
{
    const float centre[] = {1.50140941F,     0.246640727F,    -0.00417768164F,
                            -0.00125372503F, 0.00021858087F,  -4.39150654e-06F,
                            -3.5233877e-06F, 3.43273939e-07F, 2.81022636e-08F};
    const float tail[] = {2.83297682F,    1.00167406F,     0.00943887047F,
                          -0.0076224613F, 0.00573950773F,  -0.00367342844F,
                          0.00134934322F, 0.000100950558F, -0.000200214257F};
    vf32 y = 0.5F * minus_2_log_f32(1.0F - x * x);
    vf32 ratio = POLYNOMIAL_F32(y - 2.5F, centre);
    if (any32(y >= 5.0F))
        ratio = select_f32(y >= 5.0F, POLYNOMIAL_F32(sqrt_f32(y) - 3.0F, tail), ratio);
    return x * ratio;
}

STAGE(jax_normal32)
{
    const vf32 root_2 = round_to_dtype(p, splat_f32(0x1.6a09e6p0F));
    EACH_VECTOR (at, count, VECTOR32) {
        vf32 x = round_to_dtype(p, jax_uniform_f32(p, load_u32(in + at)));
        store_f32(out + at, root_2 * round_to_dtype(p, jax_erfinv(x)));
    }
}

STAGE(jax_normal64)
{
    EACH_VECTOR (at, count, VECTOR64) {
        vf64 x = jax_uniform_f64(p, load_u64(in + at));
        store_f64(out + at, quantile_f64(0.5 * x, 1.0 - x * x));
    }
}
