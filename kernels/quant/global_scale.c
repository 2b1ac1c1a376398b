/* Fits the global scale of nvfp4 to a distribution. It decides bytes, so it uses IEEE operations
 * alone. docs/definitions.md has the formulas.
 *
 * A block's scale has 14 binades of full precision, so a bound on the values may be generous. */
#include <float.h>

#include "kernels/quant/plan.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"

/* No float32 normal is this many deviations out. Other tails are cut where they are as thin. */
#define DEVIATIONS 7.0
#define TAIL_DEPTH (DEVIATIONS * DEVIATIONS / 2) /* -ln of a bound on the chance beyond */

/* A heavy tail is cut at this multiple of a typical block's greatest value. Any further out, and
 * more blocks would vanish than clip. */
#define HEADROOM 2048.0

/* The median of the greatest of 16 values. One value in 24 is above it. */
#define TYPICAL_NORMAL 1.75
#define TYPICAL_DEPTH 3.2
#define TYPICAL_STUDENT 2.0

#define NEARLY_NORMAL_DF 0x1p20 /* beyond it, exp(x) - 1 would lose its digits */

static double greater_magnitude(double a, double b)
{
    return fmax(fabs(a), fabs(b));
}

/* `low` and `high` are set only for a truncated normal. */
static double normal_bound(const struct spec *spec)
{
    const double low = spec_real_or(spec, PARAM_LOW, -INFINITY);
    const double high = spec_real_or(spec, PARAM_HIGH, INFINITY);
    const double peak = fmin(fmax(spec_real_or(spec, PARAM_MEAN, 0), low), high);
    const double reach = DEVIATIONS * spec_real_or(spec, PARAM_STDDEV, 1);
    return greater_magnitude(fmax(peak - reach, low), fmin(peak + reach, high));
}

static double lognormal_bound(const struct spec *spec)
{
    const double mean = spec_real_or(spec, PARAM_MEAN, 0);
    const double stddev = spec_real_or(spec, PARAM_STDDEV, 1);
    return fmin(exp_f64(mean + DEVIATIONS * stddev),
                HEADROOM * exp_f64(mean + TYPICAL_NORMAL * stddev));
}

/* A standard t is beyond r with a chance of less than (1 + r^2 / df)^(-df / 2). */
static double student_bound(const struct spec *spec)
{
    const double df = fmin(spec->params[PARAM_DF].real, NEARLY_NORMAL_DF);
    const double radius = sqrt(df * (exp_f64(2 * TAIL_DEPTH / df) - 1));
    const double scale = spec_real_or(spec, PARAM_STDDEV, 1) * sqrt((df - 2) / df);
    return fabs(spec_real_or(spec, PARAM_MEAN, 0)) +
           scale * fmin(radius, HEADROOM * TYPICAL_STUDENT);
}

/* Bernstein's inequality, for a count or a gamma of rate 1 that has this mean. */
static double bernstein_bound(double mean)
{
    return mean + DEVIATIONS * sqrt(mean) + TAIL_DEPTH;
}

/* Halving keeps the sum finite. */
static double beta_bound(const struct spec *spec)
{
    const double alpha = spec->params[PARAM_ALPHA].real, beta = spec->params[PARAM_BETA].real;
    return fmin(bernstein_bound(alpha) / 2 / (alpha / 2 + beta / 2), 1);
}

static double binomial_bound(const struct spec *spec)
{
    const double trials = spec->params[PARAM_TRIALS].real;
    return fmin(bernstein_bound(trials * spec->params[PARAM_P].real), trials);
}

/* About k^(1 - exponent) of the values are above k. */
static double zipf_bound(const struct spec *spec)
{
    const double last = spec->params[PARAM_HIGH].real - 1;
    const double decay = spec->params[PARAM_EXPONENT].real - 1;
    return decay > 0 ? fmin(last, HEADROOM * exp_f64(TYPICAL_DEPTH / decay)) : last;
}

static double list_bound(const struct list *list)
{
    double most = 0;
    for (unsigned at = 0; at < list->count; at++)
        most = greater_magnitude(most, list_at(list, at).real);
    return most;
}

/* From the first of `count` values to the last. */
static double travel(const struct spec *spec, enum param step, uint64_t count)
{
    return count > 0 ? spec_real_or(spec, step, 0) * (double)(count - 1) : 0;
}

static double ramp_bound(double first, double down, double across)
{
    return greater_magnitude(first + fmin(down, 0) + fmin(across, 0),
                             first + fmax(down, 0) + fmax(across, 0));
}

/* A magnitude that the distribution's values rarely or never pass. */
static double bound_of(const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    const struct number *given = spec->params;
    switch (spec->dist) { /* with no default, so that the compiler asks for each new one */
    case DIST_UNIFORM:
        return greater_magnitude(given[PARAM_LOW].real, given[PARAM_HIGH].real);
    case DIST_NORMAL:
    case DIST_TRUNCATED_NORMAL:
        return normal_bound(spec);
    case DIST_LOGNORMAL:
        return lognormal_bound(spec);
    case DIST_STUDENT_T:
        return student_bound(spec);
    case DIST_EXPONENTIAL:
        return TAIL_DEPTH / given[PARAM_RATE].real;
    case DIST_GAMMA:
        return bernstein_bound(given[PARAM_ALPHA].real) / given[PARAM_RATE].real;
    case DIST_BETA:
        return beta_bound(spec);
    case DIST_POISSON:
        return bernstein_bound(given[PARAM_RATE].real);
    case DIST_BINOMIAL:
        return binomial_bound(spec);
    case DIST_PERMUTATION:
        return greater_magnitude(given[PARAM_LOW].real, given[PARAM_HIGH].real - 1);
    case DIST_CATEGORICAL:
        return spec->list.count - 1;
    case DIST_ZIPF:
        return zipf_bound(spec);
    case DIST_RANGE:
        return ramp_bound(given[PARAM_START].real, 0, travel(spec, PARAM_STEP, plan->whole_count));
    case DIST_LINEAR:
        return ramp_bound(given[PARAM_OFFSET].real, travel(spec, PARAM_DELTA_ROW, plan->quant.rows),
                          travel(spec, PARAM_DELTA_COLUMN, plan->quant.columns));
    case DIST_LINSPACE:
        return greater_magnitude(given[PARAM_START].real, given[PARAM_STOP].real);
    case DIST_CONSTANT:
        return fabs(given[PARAM_VALUE].real);
    case DIST_LIST:
        return list_bound(&spec->list);
    case DIST_BERNOULLI:
    case DIST_IDENTITY:
    case DIST_BITS: /* which quant refuses */
    case DIST_COUNT:
        break;
    }
    return 1;
}

double fitted_global_scale(const struct plan *plan)
{
    const struct dtype *dtype = plan->spec.dtype;
    const double bound = dtype_round(dtype, fmin(bound_of(plan), dtype->max));
    if (bound == 0)
        return 1;
    return ldexp(1, ilogb(fmin(NVFP4_GREATEST_VALUE / bound, FLT_MAX)));
}
