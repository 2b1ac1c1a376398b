#include "kernels/generators/philox/plan.h"

#include <float.h>

#include "kernels/core/planner.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"

/* Float64 holds every count up to 2^53, which is a little more than this rate can give. */
#define MAX_RATE 9e15
#define MAX_TRIALS ((int128)1 << 53)

/* What a value takes, in bytes of a plain normal. */
static const unsigned value_costs[] = {
    [METHOD_COUNT_TABLE] = 12, [METHOD_COUNT_HAT] = 40, [METHOD_GAMMA] = 24,
    [METHOD_BETA] = 56,        [METHOD_STUDENT_T] = 24,
};

/* After the method is chosen. All five distributions are computed in float64, and share two draws
 * so that they need few CUDA kernels. */
static void plan_rejection(struct plan *plan)
{
    const unsigned value_cost = value_costs[plan->program.rejection.method];
    plan_real_draw(plan, DRAW_REJECTION32, DRAW_REJECTION64);
    plan->cost = value_cost / plan->spec.dtype->size;
    plan->run_cost = (uint64_t)value_cost << plan->program.group_shift; /* a whole group */
}

static bool require(const struct spec *spec, enum param param, const char *example,
                    struct error *error)
{
    const char *key = params[param].key.name;
    if (spec_has(spec, param))
        return true;
    return fail_key(error, key, "is required for %s, as in %s=%s", dists[spec->dist].name, key,
                    example);
}

static bool resolve_positive(struct spec *spec, enum param param, double *value,
                             struct error *error)
{
    if (!spec_float64(spec, param, 1, value, error))
        return false;
    if (*value <= 0)
        return fail_key(error, params[param].key.name, "must be above 0, not %g", *value);
    return true;
}

static bool resolve_gamma_shape(struct spec *spec, enum param param, double *shape,
                                struct error *error)
{
    return require(spec, param, "2", error) && resolve_positive(spec, param, shape, error);
}

/* Refuses a dtype that would saturate or round some count up to `most`. */
static bool check_counts_fit(const struct dtype *dtype, enum param param, double most,
                             struct error *error)
{
    const double limit =
        dtype_is_integer(dtype) ? (double)dtype_max(dtype) : ldexp(2, dtype->mantissa_bits);
    if (most <= limit)
        return true;
    return fail_key(error, params[param].key.name,
                    "gives counts up to %.0f, but %s holds every count only up to %.0f; "
                    "use a wider dtype",
                    most, dtype->name, limit);
}

bool plan_poisson(struct plan *plan, struct error *error)
{
    double rate = 0;
    if (!spec_float64(&plan->spec, PARAM_RATE, 1, &rate, error))
        return false;
    if (rate < 0 || rate > MAX_RATE)
        return fail_key(error, "rate", "must be from 0 to %g, not %.16g", MAX_RATE, rate);
    rate += 0.0; /* -0 is 0 */
    plan->spec.params[PARAM_RATE].real = rate;
    const double most = set_poisson(&plan->program.rejection, rate);
    plan_rejection(plan);
    return check_counts_fit(plan->spec.dtype, PARAM_RATE, most, error);
}

bool plan_binomial(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    int128 trials = 0;
    if (!require(spec, PARAM_TRIALS, "10", error) ||
        !spec_integer(spec, PARAM_TRIALS, 0, 0, MAX_TRIALS, &trials, error))
        return false;
    const double p = spec_real_or(spec, PARAM_P, 0.5) + 0.0;
    if (!(p >= 0 && p <= 1))
        return fail_key(error, "p", "must be from 0 to 1, not %.16g", p);
    spec->params[PARAM_P] = (struct number){.form = NUMBER_REAL, .real = p};
    const double most = set_binomial(&plan->program.rejection, (double)trials, p);
    plan_rejection(plan);
    return check_counts_fit(spec->dtype, PARAM_TRIALS, most, error);
}

static struct gamma_hat gamma_hat_for(double shape)
{
    const double d = shape < 1 ? shape + 2.0 / 3 : shape - 1.0 / 3;
    return (struct gamma_hat){.c = 1 / (3 * sqrt(d)), .d = d};
}

/* Finite, so that its product with 0 is not NaN. */
static double boost_for(double shape)
{
    return shape < 1 ? fmax(-0.5 / shape, -DBL_MAX) : 0;
}

/* For any x above 0, subnormal or not. */
static double natural_log(double x)
{
    if (x < 0x1p-1022)
        return -0.5 * (minus_2_log_f64(x * 0x1p64) - minus_2_log_f64(0x1p64));
    return -0.5 * minus_2_log_f64(x);
}

static bool check_gamma_mean(const struct dtype *dtype, double alpha, double rate,
                             struct error *error)
{
    const struct dtype *working = dtype_working(dtype);
    const double mean = alpha / rate;
    if (mean > dtype->max)
        return fail_key(error, alpha > dtype->max ? "alpha" : "rate",
                        "the mean, alpha / rate = %g, is outside %s, which ends at %g", mean,
                        dtype->name, dtype->max);
    if (dtype_round(working, mean) == 0)
        return fail_key(error, alpha * rate < 1 ? "alpha" : "rate",
                        "the mean, alpha / rate = %g / %g, rounds to 0 in %s", alpha, rate,
                        working->name);
    return true;
}

bool plan_gamma(struct plan *plan, struct error *error)
{
    struct rejection *rejection = &plan->program.rejection;
    double alpha = 0, rate = 0;
    if (!resolve_gamma_shape(&plan->spec, PARAM_ALPHA, &alpha, error) ||
        !resolve_positive(&plan->spec, PARAM_RATE, &rate, error) ||
        !check_gamma_mean(plan->spec.dtype, alpha, rate, error))
        return false;
    if (alpha == 1) /* the same distribution, with a faster draw */
        return plan_exponential(plan, error);
    rejection->method = METHOD_GAMMA;
    rejection->gamma.hat = gamma_hat_for(alpha);
    rejection->gamma.boost = boost_for(alpha);
    rejection->gamma.scale = rejection->gamma.hat.d / rate;
    rejection->gamma.log_scale = natural_log(rejection->gamma.hat.d) - natural_log(rate);
    plan_rejection(plan);
    return true;
}

bool plan_beta(struct plan *plan, struct error *error)
{
    struct rejection *rejection = &plan->program.rejection;
    double shapes[2] = {0};
    if (!resolve_gamma_shape(&plan->spec, PARAM_ALPHA, &shapes[0], error) ||
        !resolve_gamma_shape(&plan->spec, PARAM_BETA, &shapes[1], error))
        return false;
    rejection->method = METHOD_BETA;
    const double least = fmin(shapes[0], shapes[1]);
    rejection->beta.boost = boost_for(least);
    for (int k = 0; k < 2; k++) {
        rejection->beta.hats[k] = gamma_hat_for(shapes[k]);
        rejection->beta.weights[k] = shapes[k] < 1 ? least / shapes[k] : 0;
    }
    plan_rejection(plan);
    return true;
}

bool plan_student_t(struct plan *plan, struct error *error)
{
    const struct dtype *dtype = plan->spec.dtype;
    struct rejection *rejection = &plan->program.rejection;
    double df = 0, mean = 0, stddev = 0;
    if (!require(&plan->spec, PARAM_DF, "5", error) ||
        !spec_float64(&plan->spec, PARAM_DF, 0, &df, error) ||
        !resolve_moments(plan, &mean, &stddev, error))
        return false;
    if (df <= 2)
        return fail_key(error, "df",
                        "must be above 2, for the distribution to have a stddev, not %g", df);
    if (fabs(mean) > dtype->max)
        return fail_outside(dtype, "mean", mean, error);
    if (stddev > dtype->max)
        return fail_outside(dtype, "stddev", stddev, error);
    rejection->method = METHOD_STUDENT_T;
    rejection->student.inverse_df = 1 / df;
    rejection->student.scale = stddev * sqrt((df - 2) / df);
    rejection->student.mean = mean;
    plan_rejection(plan);
    return true;
}
