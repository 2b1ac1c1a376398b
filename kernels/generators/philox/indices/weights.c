/* Like the kernels, this uses IEEE operations alone wherever it decides bytes. */
#include "kernels/generators/philox/plan.h"

#include <stdlib.h>

#include "kernels/generators/philox/alias.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"

/* From here on each rank outweighs the next e^1000 times or more, so nothing changes. */
#define MAX_EXPONENT 0x1p20

static double logarithm(double x)
{
    return -0.5 * minus_2_log_f64(x);
}

/* exp(x) - 1. Near 0, the quotient cancels the error of the rounded exponential. */
static double exp_less_1(double x)
{
    const double power = exp_f64(x);
    if (power == 1)
        return x;
    if (fabs(x) > 1)
        return power - 1;
    return (power - 1) * x / logarithm(power);
}

/* ln(greatest / weight) in DEPTH_UNITs. The quotient itself may overflow. */
static uint32_t depth_of(double weight, double greatest)
{
    if (weight == 0)
        return UINT32_MAX; /* so far behind that it loses every race */
    int own_exponent = 0, greatest_exponent = 0;
    const double ratio = frexp(greatest, &greatest_exponent) / frexp(weight, &own_exponent);
    const double depth =
        fma(greatest_exponent - own_exponent, 0x1.62e42fefa39efp-1, logarithm(ratio));
    return (uint32_t)rint(fabs(depth) / DEPTH_UNIT);
}

void set_categorical(struct weighted *table, const double weights[ALIAS_SLOTS], bool is_distinct)
{
    build_alias_table(weights, is_distinct ? 24 : 56, table->slots);
    table->has_depths = is_distinct;
    if (!is_distinct)
        return;
    const double greatest = greatest_weight(weights);
    for (unsigned k = 0; k < ALIAS_SLOTS; k++)
        table->slots[k] |= depth_of(weights[k], greatest);
}

/* By the Euler-Maclaurin formula, the sum of r^-s over the ranks above y, an integer plus 1/2, is
 * the integral of x^-s from y + s / (24 y). Returns the tail's weight. */
static double set_zipf_tail(struct zipf_tail *tail, double high, double exponent)
{
    const double first_edge = ALIAS_SLOTS - 0.5, last_edge = high + 0.5;
    /* The integral goes as x^rise, and as a logarithm in the limit. */
    const double rise = exponent == 1 ? 0x1p-80 : 1 - exponent;
    tail->bend = exponent / 24;
    tail->start = first_edge + tail->bend / first_edge;
    const double end = last_edge + tail->bend / last_edge;
    tail->growth = exp_less_1(rise * logarithm(end / tail->start));
    tail->power = 1 / rise;
    tail->last_rank = high;
    return exp_f64(rise * logarithm(tail->start)) * (tail->growth / rise);
}

void set_zipf(struct weighted *table, uint64_t high, double exponent, double weights[ALIAS_SLOTS])
{
    table->exponent = fmin(exponent, MAX_EXPONENT);
    for (unsigned k = 0; k < ALIAS_SLOTS; k++)
        weights[k] = k < high ? exp_f64(-table->exponent * logarithm(k + 1)) : 0;
    /* A tail whose first weight underflows is never picked. */
    table->has_tail = high > ALIAS_SLOTS && weights[TAIL_SLOT] > 0;
    if (table->has_tail)
        weights[TAIL_SLOT] = set_zipf_tail(&table->tail, (double)high, table->exponent);
    build_alias_table(weights, 56, table->slots);
}

static int heavier_first(const void *a, const void *b)
{
    const double x = *(const double *)a, y = *(const double *)b;
    return (x < y) - (x > y);
}

/* Assumes that the heaviest choices were picked first. */
double chance_of_race(const struct weighted *table, const double weights[ALIAS_SLOTS],
                      uint64_t length)
{
    if (length > TAIL_SLOT)
        return 1;
    const double greatest = greatest_weight(weights);
    double sorted[ALIAS_SLOTS], total = 0, taken = 0, chance = 0;
    for (unsigned k = 0; k < ALIAS_SLOTS; k++) {
        sorted[k] = weights[k] / greatest;
        total += sorted[k];
    }
    if (table->has_depths) /* Zipf's weights are sorted already, and the tail must stay last */
        qsort(sorted, ALIAS_SLOTS, sizeof sorted[0], heavier_first);
    for (unsigned k = 0; k + 1 < length; k++) {
        taken += sorted[k];
        chance += pow(taken / total, MAX_REPEATS);
    }
    return fmin(chance, 1);
}
