/* One attempt of each rejection method, for a batch of elements.
 *
 * The work is cut into short loops over the batch. A CPU overlaps the iterations of a short loop,
 * but would wait on each step of one long chain. */
#pragma once

#include "kernels/generators/philox/picks.h"

/* What a failed attempt gives. Every accepted value has a clear sign bit. */
#define REJECTED (-1.0)
/* At most one attempt in four fails, so no seed is expected to use these up. */
#define MAX_ATTEMPTS 64

/* Each element's index mod 2, and the two halves of its Philox block. */
struct attempts {
    uint8_t parities[8 * LANES * WAYS], firsts[8 * LANES * WAYS], seconds[8 * LANES * WAYS];
} __attribute__((aligned(sizeof(vu64))));

/* radius cos(2 pi angle / 2^64). */
LANE_FN vf64 polar_cosine_f64(vf64 radius, vu64 angle)
{
    vf64 x, y;
    polar_f64(radius, angle, &x, &y);
    return x;
}

/* Two neighbours read one block. The top 40 bits of its halves are the radius and angle of their
 * normals, as in Box and Muller's method, and the low 24 bits of each half decide for one of them.
 */
#define GAMMA_ODD_TURN ((uint64_t)1 << 62) /* the odd element's angle is a quarter turn less */

LANE_FN vf64 gamma_square_radius(vu64 first)
{
    return minus_2_log_f64(one_point_f64(first >> 24 << 12) - (1 - 0x1p-41));
}

LANE_FN vf64 gamma_root(const struct gamma_hat *hat, vf64 radius, vu64 second)
{
    return affine_f64(polar_cosine_f64(radius, second >> 24 << 24), hat->c, 1);
}

LANE_FN vf64 gamma_chance(vu64 half)
{
    return one_point_f64(half << 40 >> 12) - (1 - 0x1p-25);
}

/* Marsaglia and Tsang accept root = 1 + t, where t is c times a normal, with the chance exp(h) for
 * h = 3 d (ln(1 + t) - t + t^2/2 - t^3/3). This squeeze comes from exp(h) >= 1 + h and Taylor's
 * remainder, h >= -3 d t^4 / (4 min(1, 1 + t)). Unlike the paper's it tightens as d grows, so h is
 * needed only where its cancellation does no harm. */
LANE_FN vf64 gamma_squeeze(const struct gamma_hat *hat, vf64 root, vf64 w)
{
    vf64 square = (root - 1.0) * (root - 1.0);
    mask64 accepted = w * at_most_f64(root, splat_f64(1)) > (0.75 * hat->d) * (square * square);
    return select_f64(accepted, root * root * root, splat_f64(REJECTED));
}

LANE_FN vf64 gamma_test(const struct gamma_hat *hat, vf64 root, vf64 w, vf64 squeezed)
{
    vf64 t = root - 1.0;
    vf64 log = minus_2_log_f64(at_least_f64(root, splat_f64(0x1p-1022)));
    vf64 series = fma_f64(affine_f64(t, 2.0 / 3, -1), t, splat_f64(2));
    vf64 minus_2_h = 3.0 * fma_f64(series, t, log) * hat->d;
    vf64 cube = select_f64(root > 0.0, root * root * root, splat_f64(REJECTED));
    return select_f64(minus_2_log_f64(1.0 - w) > minus_2_h, cube, squeezed);
}

/* Gives gamma variates over d. */
LANE_FN void gamma_attempts(const struct gamma_hat *hat, const struct attempts *words, size_t bytes,
                            uint8_t *out)
{
    for (size_t at = 0; at < bytes; at += sizeof(vf64))
        store_f64(out + at, sqrt_f64(gamma_square_radius(load_u64(words->firsts + at))));
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        mask64 odd = load_u64(words->parities + at) != 0;
        vu64 second = load_u64(words->seconds + at);
        vu64 angle = select_u64(odd, second - GAMMA_ODD_TURN, second);
        store_f64(out + at, gamma_root(hat, load_f64(out + at), angle));
    }
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        mask64 odd = load_u64(words->parities + at) != 0;
        vu64 half = select_u64(odd, load_u64(words->seconds + at), load_u64(words->firsts + at));
        vf64 root = load_f64(out + at), w = gamma_chance(half);
        vf64 value = gamma_squeeze(hat, root, w);
        if (any64(value < 0.0))
            value = gamma_test(hat, root, w, value);
        store_f64(out + at, value);
    }
}

/* The squeeze alone, for both elements of each block. */
LANE_FN void gamma_squeezes(const struct gamma_hat *hat, const uint8_t *blocks, size_t bytes,
                            uint8_t *out)
{
    vu64 first, second;
    for (size_t at = 0; at < bytes; at += 2 * sizeof(vf64)) {
        load_pairs64(blocks + at, &first, &second);
        store_f64(out + at, gamma_square_radius(first));
    }
    for (size_t at = 0; at < bytes; at += 2 * sizeof(vf64)) {
        load_pairs64(blocks + at, &first, &second);
        vf64 radius = sqrt_f64(load_f64(out + at));
        store_pairs64(out + at, bits_f64(gamma_root(hat, radius, second)),
                      bits_f64(gamma_root(hat, radius, second - GAMMA_ODD_TURN)));
    }
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        vf64 w = gamma_chance(load_u64(blocks + at));
        store_f64(out + at, gamma_squeeze(hat, load_f64(out + at), w));
    }
}

/* For k = m + deviation, -2 ln(m^k exp(-m) sqrt(2 pi k) / k!), as in Loader, "Fast and accurate
 * computation of binomial probabilities". Near m, k ln(k / m) - deviation is summed as a series in
 * s = (k - m) / (k + m), which loses no digits however large m is. */
LANE_FN vf64 count_exponent(vf64 k, vf64 deviation)
{
    const double atanh_terms[] = {LOG64_TERMS};
    const double stirling_terms[] = {2.0 / 12, -2.0 / 360, 2.0 / 1260};
    vf64 m = k - deviation;
    vf64 s = deviation / (k + m), square = s * s;
    vf64 deviance = s * fma_f64(-k * square, POLYNOMIAL_F64(square, atanh_terms), 2.0 * deviation);
    if (any64(square > 0.029)) {
        vf64 far = fma_f64(k, minus_2_log_f64(m / k), -2.0 * deviation);
        deviance = select_f64(square > 0.029, far, deviance);
    }
    vf64 inverse = 1.0 / k;
    return fma_f64(inverse, POLYNOMIAL_F64(inverse * inverse, stirling_terms), deviance);
}

/* The probability of the count mode + offset is in proportion to
 * 1 / sqrt(*product exp(*exponent)). */
LANE_FN void count_rarity(const struct count_hat *hat, vf64 offset, vf64 *product, vf64 *exponent)
{
    vf64 deviation = offset - hat->excess;
    *product = hat->mode + offset;
    *exponent = count_exponent(*product, deviation);
    if (hat->failures > 0) {
        vf64 failures = hat->failures - offset;
        *product = *product * failures;
        *exponent = *exponent + count_exponent(failures, -deviation);
    }
}

/* The paper's test, v alpha / (a / us^2 + b) <= f(k) / f(mode), squared and cleared of fractions.
 */
LANE_FN void count_tests(const struct count_hat *hat, const struct attempts *words,
                         const uint8_t *offsets, size_t bytes, uint8_t *out)
{
    uint8_t products[sizeof words->firsts], exponents[sizeof words->firsts];
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        vf64 product, exponent;
        count_rarity(hat, load_f64(offsets + at), &product, &exponent);
        store_f64(products + at, product);
        store_f64(exponents + at, exponent);
    }
    for (size_t at = 0; at < bytes; at += sizeof(vf64))
        store_f64(exponents + at, exp_f64(hat->mode_exponent - load_f64(exponents + at)));
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        vf64 us = 0.5 - abs_f64(open_unit_f64(load_u64(words->firsts + at)) - 0.5);
        vf64 height = open_unit_f64(load_u64(words->seconds + at)) * hat->alpha * (us * us);
        vf64 slope = affine_f64(us * us, hat->b, hat->a);
        mask64 accepted = height * height * load_f64(products + at) <=
                          slope * slope * hat->mode_product * load_f64(exponents + at);
        vf64 offset = load_f64(offsets + at);
        vf64 count =
            select_f64(abs_f64(offset) <= hat->reach, hat->mode + offset, splat_f64(REJECTED));
        store_f64(out + at, select_f64(accepted, count, load_f64(out + at)));
    }
}

/* The count if the squeeze accepts it. Its offset from the mode is clamped to just past the reach,
 * where count_rarity still holds. */
LANE_FN vf64 count_squeeze(const struct count_hat *hat, vu64 first, vu64 second, vf64 *offset)
{
    vf64 u = open_unit_f64(first) - 0.5, us = 0.5 - abs_f64(u);
    vf64 x = fma_f64(2 * hat->a / us + hat->b, u, splat_f64(hat->excess));
    *offset = (clamp_f64(x, -hat->reach - 1, hat->reach + 1) + ROUNDER_F64) - ROUNDER_F64;
    vf64 count = select_f64(us >= 0.07, hat->mode + *offset, splat_f64(REJECTED));
    return select_f64(open_unit_f64(second) <= hat->v_r, count, splat_f64(REJECTED));
}

LANE_FN void count_attempts(const struct count_hat *hat, const struct attempts *words, size_t bytes,
                            uint8_t *out)
{
    uint8_t offsets[sizeof words->firsts];
    for (size_t at = 0; at < bytes; at += sizeof(vf64)) {
        vu64 first = load_u64(words->firsts + at), second = load_u64(words->seconds + at);
        vf64 offset;
        store_f64(out + at, count_squeeze(hat, first, second, &offset));
        store_f64(offsets + at, offset);
    }
    if (LANES > 1 || any64(load_f64(out) < 0.0))
        count_tests(hat, words, offsets, bytes, out);
}

/* One of the two hats; the other is NULL. */
struct hat {
    const struct gamma_hat *gamma;
    const struct count_hat *count;
};

/* Element i reads block i >> hat_block_shift. */
LANE_FN unsigned hat_block_shift(struct hat hat)
{
    return hat.gamma ? 1 : 0;
}

/* Writes `bytes` of float64 values, rounded up to whole vectors. */
LANE_FN void hat_attempts(struct hat hat, const struct attempts *words, size_t bytes, uint8_t *out)
{
    if (hat.gamma)
        gamma_attempts(hat.gamma, words, bytes, out);
    else
        count_attempts(hat.count, words, bytes, out);
}

/* The value of an element whose every attempt failed. */
LANE_FN double hat_fallback(struct hat hat)
{
    return hat.gamma ? 1 : hat.count->mode;
}
