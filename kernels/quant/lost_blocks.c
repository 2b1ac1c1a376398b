/* No byte depends on these estimates, so they may use the C library's functions. */
#include "kernels/quant/lost_blocks.h"

#include <math.h>

#include "kernels/quant/plan.h"

#define MAX_LOST_FRACTION 0.01
#define BLOCK_VALUES 16
#define VANISHING_VALUE (6 * 0x1p-10) /* up to this, a block's scale rounds to 0 */

#define SAMPLED_BLOCKS 1024 /* of a ramp */
#define GOLDEN_RATIO 0.6180339887498949

/* A gamma of this shape is as good as constant, and lgamma is still precise there. */
#define HUGE_SHAPE 1e9
#define NEARLY_NORMAL_SHAPE 1000

/* Bounds on a block's greatest magnitude, with the global scale taken out. */
struct limits {
    double vanishing, clipping;
};

struct losses {
    double vanished, clipped; /* fractions of all blocks */
};

/* Patterns */

static double ramp_value(const struct plan *plan, uint64_t index)
{
    const struct number *given = plan->spec.params;
    const double start = given[PARAM_START].real;
    if (plan->spec.dist == DIST_RANGE)
        return start + given[PARAM_STEP].real * (double)index;
    if (plan->spec.dist == DIST_LINSPACE)
        return start +
               (given[PARAM_STOP].real - start) * ((double)index / (double)(plan->whole_count - 1));
    const uint64_t row = index / plan->quant.columns % plan->quant.rows;
    return given[PARAM_OFFSET].real + given[PARAM_DELTA_ROW].real * (double)row +
           given[PARAM_DELTA_COLUMN].real * (double)(index % plan->quant.columns);
}

static double pattern_maximum(const struct plan *plan, uint64_t block)
{
    const struct spec *spec = &plan->spec;
    const uint64_t first = block * BLOCK_VALUES;
    if (spec->dist == DIST_CONSTANT)
        return fabs(spec->params[PARAM_VALUE].real);
    if (spec->dist == DIST_IDENTITY)
        return 1;
    if (spec->dist != DIST_LIST)
        return fmax(fabs(ramp_value(plan, first)),
                    fabs(ramp_value(plan, first + BLOCK_VALUES - 1)));
    double most = 0;
    for (uint64_t index = first; index < first + BLOCK_VALUES; index++)
        most = fmax(most, fabs(list_at(&spec->list, (unsigned)(index % spec->list.count)).real));
    return most;
}

/* Counts the blocks, or a sample whose steps cannot fall in with the length of a row. */
static struct losses pattern_losses(const struct plan *plan, struct limits limits)
{
    const struct spec *spec = &plan->spec;
    uint64_t blocks = plan->whole_count / BLOCK_VALUES;
    if (spec->dist == DIST_LIST) /* the later blocks are repeats */
        blocks = min_u64(blocks, spec->list.count);
    else if (spec->dist == DIST_CONSTANT || spec->dist == DIST_IDENTITY)
        blocks = 1;
    const uint64_t samples = min_u64(blocks, SAMPLED_BLOCKS);
    unsigned vanished = 0, clipped = 0;
    for (uint64_t k = 0; k < samples; k++) {
        const double place = (double)k * GOLDEN_RATIO;
        const uint64_t spread = (uint64_t)((place - floor(place)) * (double)blocks);
        const double most =
            dtype_round(spec->dtype, pattern_maximum(plan, samples == blocks ? k : spread));
        vanished += most > 0 && most <= limits.vanishing;
        clipped += most > limits.clipping;
    }
    return (struct losses){.vanished = vanished / (double)samples,
                           .clipped = clipped / (double)samples};
}

/* Random values. Each function gives the chance that a value is at most x. */

static double uniform_cdf(double x, double low, double high)
{
    if (x >= high)
        return 1;
    return x <= low ? 0 : (x - low) / (high - low);
}

static double normal_cdf(double x, double mean, double stddev)
{
    if (stddev == 0)
        return x >= mean;
    return erfc((mean - x) / stddev * M_SQRT1_2) / 2;
}

static double truncated_cdf(double x, const struct number *given)
{
    const double low = given[PARAM_LOW].real, high = given[PARAM_HIGH].real;
    const double mean = given[PARAM_MEAN].real, stddev = given[PARAM_STDDEV].real;
    if (x <= low || x >= high || high - low < 1e-6 * stddev)
        return uniform_cdf(x, low, high);
    const double side = low > mean ? -1 : 1; /* the lower tail keeps its digits */
    const double from = normal_cdf(side * (low - mean), 0, stddev);
    return (normal_cdf(side * (x - mean), 0, stddev) - from) /
           (normal_cdf(side * (high - mean), 0, stddev) - from);
}

/* The regularised incomplete beta function at odds / (1 + odds), by the continued fraction of
 * DLMF 8.17.22. That converges quickly below the mean. */
static double beta_lower_tail(double odds, double a, double b)
{
    int sign = 0;
    const double log_beta = lgamma_r(a, &sign) + lgamma_r(b, &sign) - lgamma_r(a + b, &sign);
    const double leading = exp(-a * log1p(1 / odds) - b * log1p(odds) - log_beta) / a;
    const double x = odds / (1 + odds);
    double fraction = 1;
    for (int m = 8 + (int)sqrt(fmin(a, b)); m >= 0; m--) {
        fraction = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / fraction;
        if (m > 0)
            fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction;
    }
    return leading / fraction;
}

/* Of a gamma of shape a over one of shape b. Five distributions reduce to this. */
static double gamma_ratio_cdf(double x, double a, double b)
{
    if (x <= 0)
        return 0;
    if (fmin(a, b) > NEARLY_NORMAL_SHAPE)
        return normal_cdf(log(x), log(a / b), sqrt(1 / a + 1 / b));
    const double capped_a = fmin(a, HUGE_SHAPE), capped_b = fmin(b, HUGE_SHAPE);
    const double odds = x * (b / capped_b) / (a / capped_a);
    if (odds < (capped_a + 1) / (capped_b + 1))
        return beta_lower_tail(odds, capped_a, capped_b);
    return 1 - beta_lower_tail(1 / odds, capped_b, capped_a);
}

static double student_cdf(double x, const struct number *given)
{
    const double df = given[PARAM_DF].real, stddev = given[PARAM_STDDEV].real;
    if (stddev == 0)
        return x >= given[PARAM_MEAN].real;
    const double z = (x - given[PARAM_MEAN].real) / stddev;
    return 0.5 + copysign(gamma_ratio_cdf(z * z / (df - 2), 0.5, df / 2), z) / 2;
}

/* The sum of the first `count` weights: the first two exactly, and the rest as an integral. */
static double zipf_weight(double count, double exponent)
{
    if (count < 2)
        return count;
    const double span = log((count + 0.5) / 2.5), growth = 1 - exponent;
    const double integral = growth == 0 ? span : pow(2.5, growth) * expm1(growth * span) / growth;
    return 1 + pow(2, -exponent) + integral;
}

static double zipf_cdf(double x, const struct number *given)
{
    const double high = given[PARAM_HIGH].real, exponent = given[PARAM_EXPONENT].real;
    return zipf_weight(fmin(fmax(floor(x) + 1, 0), high), exponent) / zipf_weight(high, exponent);
}

static double categorical_cdf(double x, const struct list *weights)
{
    double below = 0, total = 0;
    for (unsigned k = 0; k < weights->count; k++) {
        total += list_at(weights, k).real / MAX_LIST; /* so that the sum stays finite */
        if (k <= x)
            below = total;
    }
    return below / total;
}

static double gamma_cdf(double x, double shape)
{
    return gamma_ratio_cdf(x / HUGE_SHAPE, shape, HUGE_SHAPE);
}

static double binomial_cdf(double x, double trials, double p)
{
    if (x < 0 || x >= trials)
        return x >= 0;
    return gamma_ratio_cdf((1 - p) / p, trials - floor(x), floor(x) + 1);
}

static double cdf(const struct spec *spec, double x)
{
    const struct number *given = spec->params;
    const double rate = given[PARAM_RATE].real, p = given[PARAM_P].real;
    const double alpha = given[PARAM_ALPHA].real;
    switch (spec->dist) { /* with no default, so that the compiler asks for each new one */
    case DIST_UNIFORM:
        return uniform_cdf(x, given[PARAM_LOW].real, given[PARAM_HIGH].real);
    case DIST_NORMAL:
        return normal_cdf(x, given[PARAM_MEAN].real, given[PARAM_STDDEV].real);
    case DIST_TRUNCATED_NORMAL:
        return truncated_cdf(x, given);
    case DIST_LOGNORMAL:
        return x <= 0 ? 0 : normal_cdf(log(x), given[PARAM_MEAN].real, given[PARAM_STDDEV].real);
    case DIST_STUDENT_T:
        return student_cdf(x, given);
    case DIST_EXPONENTIAL:
        return x <= 0 ? 0 : -expm1(-rate * x);
    case DIST_GAMMA:
        return gamma_cdf(rate * x, alpha);
    case DIST_BETA:
        return x >= 1 ? 1 : gamma_ratio_cdf(x / (1 - x), alpha, given[PARAM_BETA].real);
    case DIST_BERNOULLI:
        return (x >= 0) * (1 - p) + (x >= 1) * p;
    case DIST_POISSON:
        return x < 0 ? 0 : 1 - gamma_cdf(rate, floor(x) + 1);
    case DIST_BINOMIAL:
        return binomial_cdf(x, given[PARAM_TRIALS].real, p);
    case DIST_PERMUTATION:
        return uniform_cdf(floor(x) + 1, given[PARAM_LOW].real, given[PARAM_HIGH].real);
    case DIST_CATEGORICAL:
        return categorical_cdf(x, &spec->list);
    case DIST_ZIPF:
        return zipf_cdf(x, given);
    case DIST_RANGE: /* the patterns are counted instead */
    case DIST_LINEAR:
    case DIST_LINSPACE:
    case DIST_CONSTANT:
    case DIST_LIST:
    case DIST_IDENTITY:
    case DIST_BITS: /* which quant refuses */
    case DIST_COUNT:
        break;
    }
    return 0;
}

/* The chance that no value of a block has a magnitude above the limit. */
static double block_within(const struct plan *plan, double limit)
{
    const struct spec *spec = &plan->spec;
    const struct dtype *dtype = spec->dtype;
    if (limit >= dtype->max)
        return 1;
    /* Values up to half a step above the dtype's last value within the limit round down to it. */
    const int exponent = ilogb(fmax(limit, ldexp(1, dtype->min_exponent)));
    const double step = ldexp(1, exponent - dtype->mantissa_bits);
    limit = (floor(limit / step) + 0.5) * step;
    if (spec_has(spec, PARAM_INT_SCALE)) { /* which rounds toward 0 */
        const double steps = ldexp(1, (int)spec->params[PARAM_INT_SCALE].integer);
        limit = nextafter((floor(limit * steps) + 1) / steps, 0);
    }
    const double within = cdf(spec, limit) - cdf(spec, nextafter(-limit, -INFINITY));
    if (plan->overlay.is_2_of_4)
        return pow(within, BLOCK_VALUES / 2.0);
    return pow(1 - (1 - within) * (1 - spec_real_or(spec, PARAM_SPARSITY, 0)), BLOCK_VALUES);
}

static struct losses random_losses(const struct plan *plan, struct limits limits)
{
    return (struct losses){
        .vanished = block_within(plan, limits.vanishing) - block_within(plan, 0),
        .clipped = 1 - block_within(plan, limits.clipping),
    };
}

bool loses_blocks(const struct plan *plan, struct lost_blocks *lost)
{
    if (plan->whole_count == 0)
        return false;
    const double scale = plan->quant.global_scale;
    const struct limits limits = {.vanishing = VANISHING_VALUE / scale,
                                  .clipping = NVFP4_GREATEST_VALUE / scale};
    const struct losses losses = dists[plan->spec.dist].is_pattern ? pattern_losses(plan, limits)
                                                                   : random_losses(plan, limits);
    const double fraction = losses.vanished + losses.clipped;
    lost->percent = 100 * fraction;
    if (losses.clipped < 0.1 * fraction)
        lost->fate = "become zeros";
    else if (losses.vanished < 0.1 * fraction)
        lost->fate = "clip";
    else
        lost->fate = "become zeros or clip";
    return fraction > MAX_LOST_FRACTION;
}
