/* Poisson, binomial, gamma, beta and Student's t, as docs/definitions.md defines them. Each
 * function writes a span's values as float64. */
#pragma once

#include "kernels/generators/philox/rejection/attempts.h"
#include "kernels/generators/philox/rejection/span.h"

#define SPAN_BUFFER(name) uint8_t name[SPAN_ELEMENTS * 8] __attribute__((aligned(VECTOR64)))
#define SPAN_STAGE(name)                                                                           \
    SPAN_FN void name(const struct program *p, const struct element_span *span,                    \
                      uint8_t *__restrict__ out)

/* Walker's alias method. */
SPAN_STAGE(counts_by_table)
{
    span_words(p, span, STRING_FIRST, out);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vu64 chosen = alias_pick(p->rejection.count.slots, load_u64(out + at));
        vf64 k = as_f64(chosen | bits_f64(splat_f64(0x1p52))) - 0x1p52;
        store_f64(out + at, affine_f64(k, p->rejection.count.direction, p->rejection.count.origin));
    }
}

SPAN_STAGE(counts_by_hat)
{
    const struct count_hat own = p->rejection.count.hat;
    const struct hat hat = {NULL, &own};
    span_sample(p, span, STRING_FIRST, hat, out);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64)
        store_f64(out + at, affine_f64(load_f64(out + at), p->rejection.count.direction,
                                       p->rejection.count.origin));
}

/* Gamma variates over d. */
SPAN_FN void gamma_cubes(const struct program *p, const struct element_span *span, unsigned string,
                         const struct gamma_hat *gamma, uint8_t *__restrict__ out)
{
    const struct gamma_hat own = *gamma;
    const struct hat hat = {&own, NULL};
    span_sample(p, span, string, hat, out);
}

/* -2 ln V for a uniform V. A gamma variate of shape alpha + 1, times V^(1 / alpha), has shape
 * alpha. */
SPAN_FN void gamma_boosts(const struct program *p, const struct element_span *span, unsigned string,
                          uint8_t *__restrict__ out)
{
    span_words(p, span, string, out);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64)
        store_f64(out + at, minus_2_log_f64(open_unit_f64(load_u64(out + at))));
}

SPAN_STAGE(gammas)
{
    gamma_cubes(p, span, STRING_FIRST, &p->rejection.gamma.hat, out);
    if (p->rejection.gamma.boost == 0) {
        for (size_t at = 0; at < span_bytes(span); at += VECTOR64)
            store_f64(out + at, load_f64(out + at) * p->rejection.gamma.scale);
        return;
    }
    SPAN_BUFFER(boosts);
    gamma_boosts(p, span, STRING_FIRST_BOOST, boosts);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vf64 log = affine_f64(load_f64(boosts + at), p->rejection.gamma.boost,
                              p->rejection.gamma.log_scale);
        store_f64(out + at, load_f64(out + at) * exp_f64(log));
    }
}

/* Only the ratio of the two gammas matters, so the gamma with the greater boost gets the difference
 * of the boosts. The other gamma stays above 0, however small the shapes. */
SPAN_FN void boost_betas(const struct program *p, const struct element_span *span,
                         uint8_t *__restrict__ xs, uint8_t *__restrict__ ys)
{
    SPAN_BUFFER(x_boosts);
    SPAN_BUFFER(y_boosts);
    gamma_boosts(p, span, STRING_FIRST_BOOST, x_boosts);
    gamma_boosts(p, span, STRING_SECOND_BOOST, y_boosts);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vf64 gap = load_f64(x_boosts + at) * p->rejection.beta.weights[0] -
                   load_f64(y_boosts + at) * p->rejection.beta.weights[1];
        vf64 factor = exp_f64(abs_f64(gap) * p->rejection.beta.boost);
        store_f64(xs + at, load_f64(xs + at) * select_f64(gap > 0.0, factor, splat_f64(1)));
        store_f64(ys + at, load_f64(ys + at) * select_f64(gap > 0.0, splat_f64(1), factor));
    }
}

/* X / (X + Y) for two gammas. Both are halved, so that the sum cannot overflow. */
SPAN_STAGE(betas)
{
    const struct gamma_hat *hats = p->rejection.beta.hats;
    SPAN_BUFFER(ys);
    gamma_cubes(p, span, STRING_FIRST, &hats[0], out);
    gamma_cubes(p, span, STRING_SECOND, &hats[1], ys);
    if (p->rejection.beta.boost != 0)
        boost_betas(p, span, out, ys);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vf64 x = load_f64(out + at) * (0.5 * hats[0].d), y = load_f64(ys + at) * (0.5 * hats[1].d);
        store_f64(out + at, x / (x + y));
    }
}

/* (exp(x) - 1) / x for x >= 0. Near 0 it is exp's polynomial without its first term. */
LANE_FN vf64 relative_exp_f64(vf64 x)
{
    const double terms[] = {EXP64_TERMS};
    const double limit = 0.34;
    vf64 near = horner_f64(x, terms + 1, (int)(sizeof terms / sizeof *terms) - 1);
    if (!any64(x > limit))
        return near;
    return select_f64(x > limit, (exp_f64(x) - 1.0) / at_least_f64(x, splat_f64(limit)), near);
}

/* Bailey's polar method, with the angle drawn directly, so that nothing is rejected:
 * t = sqrt(df (V^(-2 / df) - 1)) cos(angle). The sine would not be independent of it. */
SPAN_STAGE(students)
{
    SPAN_BUFFER(angles);
    span_pairs(p, span, STRING_FIRST, out, angles);
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64)
        store_f64(out + at, minus_2_log_f64(open_unit_f64(load_u64(out + at))));
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vf64 square = load_f64(out + at);
        store_f64(out + at, square * relative_exp_f64(square * p->rejection.student.inverse_df));
    }
    for (size_t at = 0; at < span_bytes(span); at += VECTOR64) {
        vf64 t = polar_cosine_f64(sqrt_f64(load_f64(out + at)), load_u64(angles + at) >> 12 << 12);
        store_f64(out + at, affine_f64(t, p->rejection.student.scale, p->rejection.student.mean));
    }
}

SPAN_STAGE(rejection_values)
{
    const enum rejection_method method = p->rejection.method;
    if (method == METHOD_COUNT_TABLE)
        counts_by_table(p, span, out);
    else if (method == METHOD_COUNT_HAT)
        counts_by_hat(p, span, out);
    else if (method == METHOD_GAMMA)
        gammas(p, span, out);
    else if (method == METHOD_BETA)
        betas(p, span, out);
    else
        students(p, span, out);
}

SOURCE(rejection32)
{
    SPAN_LOOP
    for (size_t first = 0; first < 4 * count; first += SPAN_ELEMENTS) {
        const struct element_span span = span_at(groups, 2, first, 4 * count);
        SPAN_BUFFER(values);
        rejection_values(p, &span, values);
        for (size_t at = 0; at < span_bytes(&span); at += VECTOR64)
            store_as_f32(out + 4 * first + at / 2, load_f64(values + at));
    }
}

SOURCE(rejection64)
{
    SPAN_LOOP
    for (size_t first = 0; first < 2 * count; first += SPAN_ELEMENTS) {
        const struct element_span span = span_at(groups, 1, first, 2 * count);
        SPAN_BUFFER(values);
        rejection_values(p, &span, values);
        memcpy(out + 8 * first, values, span_bytes(&span));
    }
}
