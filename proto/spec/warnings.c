#include "proto/spec/warnings.h"

#include <float.h>
#include <math.h>

#include "kernels/base/default_env.h"
#include "kernels/core/generator.h"
#include "kernels/quant/lost_blocks.h"

/* The standard normal's quantiles at 75% and 97.5%. */
#define QUARTILE_Z 0.6745
#define BULK_Z 1.96

struct interval {
    double from, to;
};

/* Where the values lie before they are stored. */
struct spread {
    struct interval bulk;   /* holds 95% of them or more */
    struct interval middle; /* about a quarter lie beyond each end */
    enum param width;       /* the parameter that spreads them */
    const char *widen;      /* how to spread them more */
};

static struct interval around(double centre, double reach)
{
    return (struct interval){.from = centre - reach, .to = centre + reach};
}

static double clamp(double value, struct interval bounds)
{
    if (value < bounds.from)
        return bounds.from;
    return value > bounds.to ? bounds.to : value;
}

static struct interval within(struct interval values, struct interval bounds)
{
    return (struct interval){.from = clamp(values.from, bounds), .to = clamp(values.to, bounds)};
}

static struct spread uniform_spread(const struct spec *spec)
{
    const double half_low = spec_real_or(spec, PARAM_LOW, 0) / 2;
    const double half_high = spec_real_or(spec, PARAM_HIGH, 1) / 2;
    return (struct spread){
        .bulk = around(half_low + half_high, 0.95 * (half_high - half_low)),
        .middle = around(half_low + half_high, 0.5 * (half_high - half_low)),
        .width = PARAM_HIGH,
        .widen = "move low and high apart",
    };
}

/* For a truncated normal, the intervals err on the wide side. */
static struct spread normal_spread(const struct spec *spec)
{
    const struct interval window = {.from = spec_real_or(spec, PARAM_LOW, -INFINITY),
                                    .to = spec_real_or(spec, PARAM_HIGH, INFINITY)};
    double mean = spec_real_or(spec, PARAM_MEAN, 0);
    if (dtype_working(spec->dtype)->size == sizeof(float))
        mean = (float)mean;
    const double peak = clamp(mean, window);
    const double stddev = spec_real_or(spec, PARAM_STDDEV, 1);
    const bool window_is_narrower = window.to - window.from < stddev;
    return (struct spread){
        .bulk = within(around(peak, BULK_Z * stddev), window),
        .middle = within(around(peak, QUARTILE_Z * stddev), window),
        .width = window_is_narrower ? PARAM_HIGH : PARAM_STDDEV,
        .widen = window_is_narrower ? "move low and high apart" : "raise stddev",
    };
}

/* In units of its scale, Student's t has its quartiles further out than a normal. At any df, 95% of
 * the values lie within 2 stddev. */
static struct spread student_spread(const struct spec *spec)
{
    const double mean = spec_real_or(spec, PARAM_MEAN, 0);
    const double stddev = spec_real_or(spec, PARAM_STDDEV, 1);
    const double scale = stddev * sqrt(1 - 2 / spec_real_or(spec, PARAM_DF, INFINITY));
    return (struct spread){
        .bulk = around(mean, 2 * stddev),
        .middle = around(mean, QUARTILE_Z * scale),
        .width = PARAM_STDDEV,
        .widen = "raise stddev",
    };
}

static struct spread lognormal_spread(const struct spec *spec)
{
    struct spread logs = normal_spread(spec);
    logs.bulk.from = dtype_round(dtype_working(spec->dtype), logs.bulk.from);
    logs.bulk.to = dtype_round(dtype_working(spec->dtype), logs.bulk.to);
    return (struct spread){
        .bulk = {.from = exp(logs.bulk.from), .to = exp(logs.bulk.to)},
        .middle = {.from = exp(logs.middle.from), .to = exp(logs.middle.to)},
        .width = PARAM_STDDEV,
        .widen = "raise mean or stddev (they are those of the logarithm)",
    };
}

static struct spread exponential_spread(const struct spec *spec)
{
    const double mean = 1 / spec_real_or(spec, PARAM_RATE, 1);
    return (struct spread){
        .bulk = {.from = 0, .to = 2.996 * mean},              /* -ln 0.05 */
        .middle = {.from = 0.288 * mean, .to = 1.386 * mean}, /* -ln 0.75 and -ln 0.25 */
        .width = PARAM_RATE,
        .widen = "lower rate (the mean is 1 / rate)",
    };
}

/* By the Vysochanskij-Petunin inequality, a distribution with one peak has 95% within 3 deviations
 * of its mean. The upper quartile is Wilson and Hilferty's; no value is negative, so the lower is
 * unused.
 */
static struct spread gamma_spread(const struct spec *spec)
{
    const double alpha = spec_real_or(spec, PARAM_ALPHA, 1);
    const double rate = spec_real_or(spec, PARAM_RATE, 1);
    const double root = fmax(1 - 1 / (9 * alpha) + QUARTILE_Z / (3 * sqrt(alpha)), 0);
    const struct interval bulk = around(alpha, 3 * sqrt(alpha));
    const bool is_narrow = bulk.from > 0.9 * bulk.to;
    return (struct spread){
        .bulk = {.from = fmax(bulk.from, 0) / rate, .to = bulk.to / rate},
        .middle = {.from = 0, .to = alpha / rate * root * root * root},
        .width = is_narrow ? PARAM_ALPHA : PARAM_RATE,
        .widen = is_narrow ? "lower alpha and rate" : "lower rate (the mean is alpha / rate)",
    };
}

static struct spread beta_spread(const struct spec *spec)
{
    const double alpha = spec_real_or(spec, PARAM_ALPHA, 1);
    const double beta = spec_real_or(spec, PARAM_BETA, 1);
    const double mean = 1 / (1 + beta / alpha);
    const double stddev = sqrt(mean * (1 - mean) / (alpha + beta + 1));
    return (struct spread){
        .bulk = within(around(mean, 3 * stddev), (struct interval){.from = 0, .to = 1}),
        .width = alpha > beta ? PARAM_ALPHA : PARAM_BETA,
        .widen = "bring alpha and beta nearer to 1",
    };
}

/* A pattern that leaves the dtype is an error, so its middle is of no interest. */
static struct spread pattern_spread(double first, double across, double down, enum param width)
{
    return (struct spread){
        .bulk = {.from = first + fmin(across, 0) + fmin(down, 0),
                 .to = first + fmax(across, 0) + fmax(down, 0)},
        .width = width,
        .widen = "take larger steps",
    };
}

/* How far a step of `linear` leads along one of the last two axes. */
static double travel(const struct spec *spec, enum param step, int axis)
{
    return axis < 0 ? 0 : spec_real_or(spec, step, 0) * (double)(spec->shape[axis] - 1);
}

/* False unless the spec asks for real values that differ. */
static bool find_spread(const struct plan *plan, struct spread *spread)
{
    const struct spec *spec = &plan->spec;
    double across = 0, down = 0;
    switch (spec->dist) { /* with no default, so that the compiler asks for each new one */
    case DIST_UNIFORM:
        *spread = uniform_spread(spec);
        return !dtype_is_integer(spec->dtype) &&
               spec_real_or(spec, PARAM_LOW, 0) != spec_real_or(spec, PARAM_HIGH, 1);
    case DIST_NORMAL:
    case DIST_TRUNCATED_NORMAL:
        *spread = normal_spread(spec);
        return spec_real_or(spec, PARAM_STDDEV, 1) != 0;
    case DIST_LOGNORMAL:
        *spread = lognormal_spread(spec);
        return spec_real_or(spec, PARAM_STDDEV, 1) != 0;
    case DIST_EXPONENTIAL:
        *spread = exponential_spread(spec);
        return true;
    case DIST_GAMMA:
        *spread = gamma_spread(spec);
        return true;
    case DIST_BETA:
        *spread = beta_spread(spec);
        return true;
    case DIST_STUDENT_T:
        *spread = student_spread(spec);
        return spec_real_or(spec, PARAM_STDDEV, 1) != 0;
    case DIST_LINSPACE:
        across = spec_real_or(spec, PARAM_STOP, 0) - spec_real_or(spec, PARAM_START, 0);
        *spread = pattern_spread(spec_real_or(spec, PARAM_START, 0), across, 0, PARAM_STOP);
        return across != 0 && plan->whole_count > 1;
    case DIST_RANGE:
        across = spec_real_or(spec, PARAM_STEP, 1) * (double)(plan->whole_count - 1);
        *spread = pattern_spread(spec_real_or(spec, PARAM_START, 0), across, 0, PARAM_STEP);
        return !dtype_is_integer(spec->dtype) && across != 0;
    case DIST_LINEAR:
        across = travel(spec, PARAM_DELTA_COLUMN, spec->rank - 1);
        down = travel(spec, PARAM_DELTA_ROW, spec->rank - 2);
        *spread = pattern_spread(spec_real_or(spec, PARAM_OFFSET, 0), across, down,
                                 across != 0 ? PARAM_DELTA_COLUMN : PARAM_DELTA_ROW);
        return !dtype_is_integer(spec->dtype) && (across != 0 || down != 0);
    case DIST_BITS:
    case DIST_BERNOULLI:
    case DIST_IDENTITY:
    case DIST_CONSTANT:
    case DIST_POISSON:
    case DIST_BINOMIAL:
    case DIST_PERMUTATION:
    case DIST_CATEGORICAL:
    case DIST_ZIPF:
    case DIST_LIST:
    case DIST_COUNT:
        break;
    }
    return false;
}

static struct interval dtype_range(const struct dtype *dtype)
{
    if (!dtype_is_integer(dtype))
        return around(0, dtype->max);
    return (struct interval){.from = (double)dtype_min(dtype), .to = (double)dtype_max(dtype)};
}

static double after_int_scale(const struct spec *spec, double value)
{
    if (!spec_has(spec, PARAM_INT_SCALE) || fabs(value) >= 0x1p52)
        return value;
    const int bits = (int)spec->params[PARAM_INT_SCALE].integer;
    const double computed = dtype_round(dtype_working(spec->dtype), value);
    return ldexp(trunc(ldexp(computed, bits)), -bits);
}

static double rounded(const struct dtype *dtype, double value)
{
    if (dtype_is_integer(dtype))
        return rint(dtype_round(dtype_working(dtype), value));
    return dtype_round(dtype, value);
}

/* What the tensor holds for a value. */
static double stored(const struct plan *plan, double value)
{
    const struct spec *spec = &plan->spec;
    struct interval clamps = dtype_range(spec->dtype);
    if (spec->generator == generators[0] && !spec->dtype->is_pair)
        clamps = (struct interval){.from = plan->program.lower.f64, .to = plan->program.upper.f64};
    return clamp(rounded(spec->dtype, after_int_scale(spec, value)), clamps) + 0.0;
}

static bool warn_of_saturation(const struct spec *spec, const struct spread *spread,
                               const struct logger *logger)
{
    const struct interval range = dtype_range(spec->dtype);
    const bool above = rounded(spec->dtype, after_int_scale(spec, spread->middle.to)) > range.to;
    const bool below =
        rounded(spec->dtype, after_int_scale(spec, spread->middle.from)) < range.from;
    if (spec->dtype == &dtypes[DTYPE_E8M0] && spread->middle.from < 0) {
        log_message(logger,
                    "dtype: a quarter or more of the values are negative, and become 2^-127 in %s; "
                    "use dist=lognormal, or a dtype with a sign",
                    spec->dtype->name);
        return true;
    }
    if (!above && !below)
        return false;
    const char *fix = "use a wider dtype, or parameters that keep the values inside it";
    if (!above && spec->dtype->kind == KIND_UNSIGNED)
        fix = "use a signed dtype, or raise mean";
    double end = above ? range.to : range.from;
    if (spec->generator != generators[0]) /* the others overflow, as their originals do */
        end = copysign(INFINITY, end);
    log_message(logger,
                "dtype: a quarter or more of the values lie outside %s, and become %.9g; %s",
                spec->dtype->name, end, fix);
    return true;
}

static void warn_of_one_value(const struct plan *plan, const struct spread *spread,
                              const struct logger *logger)
{
    const struct spec *spec = &plan->spec;
    const struct interval bulk = spread->bulk;
    const double value = stored(plan, bulk.from);
    if (value != stored(plan, bulk.to))
        return;
    const bool dtype_suffices = rounded(spec->dtype, bulk.from) != rounded(spec->dtype, bulk.to);
    if (spec_has(spec, PARAM_INT_SCALE) && dtype_suffices) {
        log_message(logger,
                    "int_scale: all or nearly all values become %.9g when cut to %d bits after the "
                    "binary point; raise int_scale, or %s",
                    value, (int)spec->params[PARAM_INT_SCALE].integer, spread->widen);
        return;
    }
    const char *other_fix = "";
    if (dtype_is_integer(spec->dtype))
        other_fix = ", or use a floating dtype, or dist=randint";
    else if (dtype_part(spec->dtype)->size < sizeof(double))
        other_fix = ", or use a wider dtype";
    log_message(logger, "%s: all or nearly all values round to %.9g in %s; %s%s",
                params[spread->width].key.name, value, spec->dtype->name, spread->widen, other_fix);
}

static bool lacks_negatives(const struct dtype *dtype)
{
    return dtype->kind == KIND_UNSIGNED || dtype == &dtypes[DTYPE_E8M0];
}

/* A quick test that most specs pass: the values span many steps of the dtype and of int_scale, well
 * inside the dtype. Its margins are so wide that the float modes do not matter. */
static bool is_plainly_fine(const struct spec *spec, const struct spread *spread)
{
    const struct dtype *dtype = spec->dtype;
    if (dtype_is_integer(dtype) || lacks_negatives(dtype) || spec_has(spec, PARAM_INT_SCALE) ||
        spec->dist == DIST_LOGNORMAL)
        return false;
    const double width = spread->bulk.to - spread->bulk.from;
    const double size = fabs(spread->bulk.from) + fabs(spread->bulk.to);
    return size < dtype->max && width > ldexp(1, dtype->min_exponent) &&
           width * (double)((uint64_t)1 << dtype->mantissa_bits) > 2 * size;
}

static void check_spread(const struct plan *plan, const struct logger *logger)
{
    struct spread spread;
    if (find_spread(plan, &spread) && !warn_of_saturation(&plan->spec, &spread, logger))
        warn_of_one_value(plan, &spread, logger);
}

static bool warn_of_vanishing(const struct spec *spec, enum param param, double value,
                              const struct logger *logger)
{
    if (value == 0 || rounded(spec->dtype, value) != 0)
        return false;
    log_message(logger, "%s: %g rounds to 0 in %s; use a wider dtype", params[param].key.name,
                value, spec->dtype->name);
    return true;
}

static void check_constant(const struct plan *plan, const struct logger *logger)
{
    warn_of_vanishing(&plan->spec, PARAM_VALUE, spec_real_or(&plan->spec, PARAM_VALUE, 0), logger);
}

static void check_list(const struct plan *plan, const struct logger *logger)
{
    const struct spec *spec = &plan->spec;
    for (unsigned k = 0; k < spec->list.count; k++)
        if (warn_of_vanishing(spec, PARAM_VALUES, list_at(&spec->list, k).real, logger))
            return;
}

static void check_bernoulli(const struct plan *plan, const struct logger *logger)
{
    const double chance = spec_real_or(&plan->spec, PARAM_P, 0.5);
    const double used = rint(chance * 0x1p32) * 0x1p-32;
    if (used != chance && (used == 0 || used == 1))
        log_message(logger,
                    "p: it is rounded to a multiple of 2^-32, so every value is %g; keep it at "
                    "least 2.4e-10 from 0 and 1",
                    used);
}

bool range_outgrows_default(const struct request *request, const struct plan *plan)
{
    if (plan->spec.dist != DIST_RANGE || request->spec.dtype || spec_is_quantised(&plan->spec) ||
        plan->count == 0)
        return false;
    const double start = spec_real_or(&plan->spec, PARAM_START, 0);
    const double step = spec_real_or(&plan->spec, PARAM_STEP, 1);
    const double last = start + (double)(plan->whole_count - 1) * step;
    return last != start && fmax(fabs(start), fabs(last)) > ldexp(1, ilogb(step) + FLT_MANT_DIG);
}

static void check_integer_bounds(const struct spec *spec, const struct logger *logger)
{
    const int128 low = spec_has(spec, PARAM_LOW) ? spec->params[PARAM_LOW].integer : 0;
    if (spec_has(spec, PARAM_HIGH) && spec->params[PARAM_HIGH].integer == low + 1)
        log_message(logger, "high: it is excluded, so every value is %s; to include it, add 1",
                    integer_digits(low).text);
}

/* Some libraries' global scale is the reciprocal of ours, and gives only zeros here. */
static void check_global_scale(const struct plan *plan, const struct logger *logger)
{
    struct lost_blocks lost;
    if (loses_blocks(plan, &lost))
        log_message(logger,
                    "global_scale: over 1%% of the blocks %s; give auto, or about 2688 over the "
                    "greatest magnitude",
                    lost.fate);
}

static void check_in_default_env(void (*check)(const struct plan *plan,
                                               const struct logger *logger),
                                 const struct plan *plan, const struct logger *logger)
{
    const struct host_modes host = default_env_enter();
    check(plan, logger);
    default_env_leave(&host);
}

void spec_warnings(const struct request *request, const struct plan *plan,
                   const struct logger *logger)
{
    const struct spec *spec = &plan->spec;
    const bool has_params = request->given >> KEY_FIRST_PARAM != 0;
    if (range_outgrows_default(request, plan)) {
        log_message(logger, "dtype: values of this range may repeat in float32, the default; give "
                            "int64 or float64, or float32 if you mean it");
        return;
    }
    /* Otherwise every distribution's defaults suit every dtype that has negative values. */
    if (plan->count == 0 || (!has_params && !lacks_negatives(spec->dtype)))
        return;
    struct spread spread;
    if (spec->dist == DIST_UNIFORM && dtype_is_integer(spec->dtype))
        check_integer_bounds(spec, logger);
    else if (spec->dist == DIST_CONSTANT)
        check_in_default_env(check_constant, plan, logger);
    else if (spec->dist == DIST_LIST)
        check_in_default_env(check_list, plan, logger);
    else if (spec->dist == DIST_BERNOULLI)
        check_in_default_env(check_bernoulli, plan, logger);
    else if (find_spread(plan, &spread) && !is_plainly_fine(spec, &spread))
        check_in_default_env(check_spread, plan, logger);
    else if (request_has(request, KEY_OF_PARAM(PARAM_GLOBAL_SCALE)))
        check_in_default_env(check_global_scale, plan, logger);
}

static void copy_message(void *out, const char *message)
{
    snprintf(out, MAX_SPEC_WARNING_BYTES, "%s", message);
}

bool spec_warning(const struct request *request, const struct plan *plan,
                  char message[MAX_SPEC_WARNING_BYTES])
{
    message[0] = '\0';
    spec_warnings(request, plan, &(struct logger){.write = copy_message, .context = message});
    return message[0] != '\0';
}
