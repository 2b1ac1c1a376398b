/* Like the kernels, this uses IEEE operations alone. */
#include "kernels/generators/philox/alias.h"
#include "kernels/generators/philox/plan.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"

#include "kernels/generators/philox/rejection/attempts.h"

/* Up to this variance, the counts outside the table have a probability below 2^-63. */
#define MAX_TABLE_VARIANCE 128
#define THRESHOLD_BITS 55
#define TOTAL_WEIGHT ((uint64_t)ALIAS_SLOTS << THRESHOLD_BITS)

/* A binomial with p <= 1/2. With p = 0 and no trials, a Poisson. */
struct counts {
    double trials, p;
    double mean, variance, mode;
    double excess; /* mean - mode, without the rounding of the mean */
};

struct range {
    double least, most;
};

/* P(k + 1) / P(k). */
static double next_ratio(const struct counts *counts, double k)
{
    if (counts->p == 0)
        return counts->mean / (k + 1);
    return fmax(counts->trials - k, 0) * counts->p / ((k + 1) * (1 - counts->p));
}

/* The probabilities of the counts from `first`, as integers that add up to TOTAL_WEIGHT. */
static void weigh_counts(const struct counts *counts, double first, uint64_t weights[ALIAS_SLOTS])
{
    const int mode = (int)(counts->mode - first);
    double heights[ALIAS_SLOTS] = {0}, sum = 0;
    heights[mode] = 1;
    for (int k = mode; k + 1 < ALIAS_SLOTS && heights[k] > 0x1p-64; k++)
        heights[k + 1] = heights[k] * next_ratio(counts, first + k);
    for (int k = mode; k > 0 && heights[k] > 0x1p-64; k--)
        heights[k - 1] = heights[k] / next_ratio(counts, first + k - 1);
    for (int k = 0; k < ALIAS_SLOTS; k++)
        sum += heights[k];

    const double scale = (double)TOTAL_WEIGHT / sum;
    uint64_t left = TOTAL_WEIGHT;
    for (int k = 0; k < ALIAS_SLOTS; k++) {
        weights[k] = k == mode ? 0 : (uint64_t)(heights[k] * scale);
        left -= weights[k];
    }
    weights[mode] = left;
}

static struct range set_table(struct rejection *rejection, const struct counts *counts)
{
    const double first = fmax(counts->mode - 127, 0);
    uint64_t weights[ALIAS_SLOTS];
    weigh_counts(counts, first, weights);
    int least = 0, most = ALIAS_SLOTS - 1;
    while (weights[least] == 0)
        least++;
    while (weights[most] == 0)
        most--;
    rejection->method = METHOD_COUNT_TABLE;
    rejection->count.origin = first;
    build_exact_alias_table(weights, THRESHOLD_BITS, rejection->count.slots);
    return (struct range){.least = first + least, .most = first + most};
}

/* The constants are from Hörmann, "The generation of binomial random variates". */
static struct range set_hat(struct rejection *rejection, const struct counts *counts)
{
    const double stddev = sqrt(counts->variance), b = 1.15 + 2.53 * stddev;
    struct count_hat *hat = &rejection->count.hat;
    *hat = (struct count_hat){
        .a = -0.0873 + 0.0248 * b + 0.01 * counts->p,
        .b = b,
        .alpha = (2.83 + 5.1 / b) * stddev,
        .v_r = 0.92 - 4.2 / b,
        .mode = counts->mode,
        .excess = counts->excess,
        .reach = ceil(9 * stddev) + 20,
        .failures = counts->p > 0 ? counts->trials - counts->mode : 0,
    };
    count_rarity(hat, 0, &hat->mode_product, &hat->mode_exponent);
    rejection->method = METHOD_COUNT_HAT;
    rejection->count.origin = 0;
    return (struct range){.least = hat->mode - hat->reach, .most = hat->mode + hat->reach};
}

static struct range set_counts(struct rejection *rejection, const struct counts *counts)
{
    rejection->count.direction = 1;
    if (counts->variance <= MAX_TABLE_VARIANCE)
        return set_table(rejection, counts);
    return set_hat(rejection, counts);
}

double set_poisson(struct rejection *rejection, double rate)
{
    const struct counts counts = {
        .mean = rate, .variance = rate, .mode = floor(rate), .excess = rate - floor(rate)};
    return set_counts(rejection, &counts).most;
}

double set_binomial(struct rejection *rejection, double trials, double p)
{
    struct counts counts = {.trials = trials, .p = fmin(p, 1 - p)};
    counts.mean = trials * counts.p;
    counts.variance = counts.mean * (1 - counts.p);
    const double floor_mean = floor(counts.mean);
    counts.mode = floor_mean + floor(fma(trials, counts.p, -floor_mean) + counts.p);
    counts.excess = fma(trials, counts.p, -counts.mode);
    const struct range range = set_counts(rejection, &counts);
    if (p <= 0.5)
        return range.most;
    /* For p > 1/2 the sampler counts failures. */
    rejection->count.origin = trials - rejection->count.origin;
    rejection->count.direction = -1;
    return trials - range.least;
}
