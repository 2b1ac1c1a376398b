#include "kernels/generators/philox/plan.h"

#include <math.h>

#include "kernels/core/planner.h"

#define RANDINT_TAG 0x7148b270055fb0d2 /* XXH3-64 of "randint" */

void set_tag(struct plan *plan, uint64_t tag)
{
    set_philox_key(&plan->program, plan->spec.seed ^ tag, plan->spec.stream);
}

/* The value as the working type holds it. */
static double to_working(const struct plan *plan, double value)
{
    const struct dtype *working = dtype_working(plan->spec.dtype);
    double rounded = dtype_round(working, value);
    return fabs(rounded) > working->max ? copysign(INFINITY, value) : rounded;
}

bool resolve_int_scale(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    int128 bits = 0;
    if (!spec_integer(spec, PARAM_INT_SCALE, -1, INT64_MIN, INT64_MAX, &bits, error))
        return false;
    if (bits > 30)
        return fail_key(error, "int_scale", "must be from 0 to 30, or negative for none");
    if (bits < 0 || (spec->dist == DIST_UNIFORM && dtype_is_integer(spec->dtype))) {
        spec->params[PARAM_INT_SCALE].form = NUMBER_ABSENT;
        return true;
    }
    plan->program.adjust = true;
    plan->program.grid = real_of(ldexp(1, (int)bits));
    plan->program.inverse_grid = real_of(ldexp(1, -(int)bits));
    return true;
}

static double to_grid(const struct program *p, double value, double (*to_integer)(double))
{
    if (p->grid.f64 == 0 || fabs(value) >= 0x1p52)
        return value;
    return to_integer(value * p->grid.f64) * p->inverse_grid.f64;
}

/* Narrows the clamps to these values of the dtype. */
static bool narrow_clamps(struct plan *plan, double lower, double upper, struct error *error)
{
    struct program *p = &plan->program;
    const struct spec *spec = &plan->spec;
    /* Adding 0 makes a zero clamp +0. */
    p->lower = real_of(to_grid(p, lower > p->lower.f64 ? lower : p->lower.f64, ceil) + 0.0);
    p->upper = real_of(to_grid(p, upper < p->upper.f64 ? upper : p->upper.f64, floor) + 0.0);
    if (p->lower.f64 > p->upper.f64)
        return fail_key(error, "low", "no %s value%s lies between low (%.9g) and high (%.9g)",
                        spec->dtype->name, p->grid.f64 != 0 ? " that int_scale allows" : "",
                        spec->params[PARAM_LOW].real, spec->params[PARAM_HIGH].real);
    return true;
}

static bool plan_randint(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct dtype *dtype = plan->spec.dtype;
    int128 low = 0, span = 0;
    if (!resolve_integer_bounds(&plan->spec, &low, &span, error))
        return false;
    if (span == (int128)1 << 8 * dtype->size) {
        plan->spec.dist = DIST_BITS;
        plan->spec.params[PARAM_LOW].form = plan->spec.params[PARAM_HIGH].form = NUMBER_ABSENT;
        set_tag(plan, dists[DIST_BITS].tag);
        plan_draw(plan, DRAW_BITS);
        return true;
    }
    set_tag(plan, RANDINT_TAG);
    if (span <= 1 << 16)
        plan_draw(plan, DRAW_RANDINT32);
    else if (span <= (int128)1 << 48)
        plan_draw(plan, DRAW_RANDINT64);
    else
        plan_draw(plan, DRAW_RANDINT128);
    set_integer_range(p, low, span);
    return true;
}

bool plan_uniform(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct dtype *dtype = plan->spec.dtype;
    if (dtype_is_integer(dtype))
        return plan_randint(plan, error);
    double low = 0, high = 0;
    if (!resolve_real_bounds(&plan->spec, &low, &high, error))
        return false;
    if (fabs(to_working(plan, low)) > dtype->max)
        return fail_outside(dtype, "low", low, error);
    if (fabs(to_working(plan, high)) > dtype->max)
        return fail_outside(dtype, "high", high, error);

    plan_real_draw(plan, DRAW_UNIFORM32, DRAW_UNIFORM64);
    double start = to_working(plan, low), end = to_working(plan, high);
    if (isinf(to_working(plan, end - start))) {
        start /= 2;
        end /= 2;
        p->gain = real_of(2);
        p->adjust = true;
    }
    /* U times -0 is -0, the one addend that leaves every `low` as it is. */
    p->scale = real_of(low == high ? -0.0 : to_working(plan, end - start));
    p->shift = real_of(start);
    if (low < high && !narrow_clamps(plan, dtype_ceil(dtype, low),
                                     dtype_below(dtype, dtype_round(dtype, high)), error))
        return false;
    double last = p->store == STORE_F64 ? fma(1 - 0x1p-53, p->scale.f64, start)
                                        : fmaf(1 - 0x1p-24F, p->scale.f32, p->shift.f32);
    plan_within(plan, start, last);
    return true;
}

/* And lognormal. */
bool plan_normal(struct plan *plan, struct error *error)
{
    double mean = 0, stddev = 0;
    if (!resolve_moments(plan, &mean, &stddev, error))
        return false;
    double reach = fabs(mean) + 9 * stddev; /* r is below 8.6 even in float64 */
    if (plan->spec.dist == DIST_NORMAL) {
        plan_real_draw(plan, DRAW_NORMAL32, DRAW_NORMAL64);
        plan_within(plan, -2 * reach, 2 * reach);
    } else {
        plan_real_draw(plan, DRAW_LOGNORMAL32, DRAW_LOGNORMAL64);
        plan_within(plan, 0, reach < 80 ? 1e35 : INFINITY);
    }
    return true;
}

bool plan_exponential(struct plan *plan, struct error *error)
{
    double rate = 0;
    if (!spec_real(&plan->spec, PARAM_RATE, 1, &rate, error))
        return false;
    if (rate <= 0)
        return fail_key(error, "rate", "must be above 0");
    plan_real_draw(plan, DRAW_EXPONENTIAL32, DRAW_EXPONENTIAL64);
    plan->program.scale = real_of(rate);
    plan_within(plan, 0, 64 / rate); /* -ln V is below 37 */
    return true;
}

static bool resolve_window_end(struct spec *spec, enum param param, double fallback, double *value,
                               struct error *error)
{
    *value = spec_real_or(spec, param, fallback);
    if (!isinf(*value))
        return spec_real(spec, param, fallback, value, error);
    spec->params[param] = (struct number){.form = NUMBER_REAL, .real = *value};
    return true;
}

static bool resolve_window(struct spec *spec, double mean, double stddev, double *low, double *high,
                           struct error *error)
{
    bool given = spec_has(spec, PARAM_LOW) || spec_has(spec, PARAM_HIGH);
    /* With neither end given, the window is mean -/+ 2 stddev. With one, the other is open. */
    const double default_low = given ? -INFINITY : fma(-2, stddev, mean);
    const double default_high = given ? INFINITY : fma(2, stddev, mean);
    if (!resolve_window_end(spec, PARAM_LOW, default_low, low, error) ||
        !resolve_window_end(spec, PARAM_HIGH, default_high, high, error))
        return false;
    if (!given && (isinf(*low) || isinf(*high)))
        return fail_key(error, "stddev", "the default bounds, mean -/+ 2 stddev, overflow");
    if (*low >= *high)
        return fail_key(error, "low", "low (%.9g) must be less than high (%.9g)", *low, *high);
    return true;
}

static double standard_units(double value, double mean, double stddev)
{
    if (isinf(value - mean))
        return (value / 2 - mean / 2) / stddev * 2;
    return (value - mean) / stddev;
}

static bool fail_far_window(const char *key, double distance, struct error *error)
{
    return fail_key(error, key, "the window must come within 10 stddev of the mean, not %g",
                    distance);
}

bool plan_truncated_normal(struct plan *plan, struct error *error)
{
    const struct dtype *dtype = plan->spec.dtype;
    double mean = 0, stddev = 0, low = 0, high = 0;
    if (!resolve_moments(plan, &mean, &stddev, error))
        return false;
    if (stddev == 0)
        return fail_key(error, "stddev", "must be above 0");
    if (!resolve_window(&plan->spec, mean, stddev, &low, &high, error))
        return false;

    mean = to_working(plan, mean);
    stddev = to_working(plan, stddev);
    double from = to_working(plan, low), to = to_working(plan, high);
    /* The density is flat over a window this close to the mean. A smaller stddev leaves it flat,
     * and keeps z from underflowing. */
    double reach = fmax(fabs(from - mean), fabs(to - mean));
    if (reach > 0 && reach * 0x1p40 < stddev)
        stddev = to_working(plan, reach * 0x1p40);
    double a = standard_units(from, mean, stddev), b = standard_units(to, mean, stddev);
    if (a > 10)
        return fail_far_window("low", a, error);
    if (b < -10)
        return fail_far_window("high", -b, error);
    plan_real_draw(plan, DRAW_TRUNCATED32, DRAW_TRUNCATED64);
    plan->program.scale = real_of(stddev);
    set_normal_window(&plan->program, a, b);
    return narrow_clamps(plan, dtype_ceil(dtype, low), dtype_floor(dtype, high), error);
}

bool plan_bernoulli(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    double chance = spec_real_or(&plan->spec, PARAM_P, 0.5);
    if (!(chance >= 0 && chance <= 1))
        return fail_key(error, "p", "must be from 0 to 1, not %g", chance);
    plan->spec.params[PARAM_P] = (struct number){.form = NUMBER_REAL, .real = chance + 0.0};
    uint64_t one = one_bits(plan->spec.dtype);
    p->span = (uint64_t)rint(chance * 0x1p32);
    if (p->span > UINT32_MAX) {
        plan_constant(plan, one);
        return true;
    }
    plan_draw(plan, DRAW_BERNOULLI);
    p->widen_shift = one > UINT32_MAX ? 32 : 0;
    p->bits[0] = one >> p->widen_shift;
    return true;
}
