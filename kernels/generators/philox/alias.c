/* Walker's alias method. The table is built in integers, so that it adds no error of its own
 * and a weight of 0 can never be picked. */
#include "kernels/generators/philox/alias.h"

#include <math.h>

#include "kernels/base/dtype.h"

double greatest_weight(const double weights[ALIAS_SLOTS])
{
    double greatest = 0;
    for (unsigned k = 0; k < ALIAS_SLOTS; k++)
        if (weights[k] > greatest)
            greatest = weights[k];
    return greatest;
}

/* Divides exactly 2^bits among the weights. Each weight's rounding error carries to the next. */
static void apportion(const double weights[ALIAS_SLOTS], unsigned bits, uint128 masses[ALIAS_SLOTS])
{
    const int scale = 63 - ilogb(greatest_weight(weights));
    uint128 total = 0, carried = 0;
    for (unsigned k = 0; k < ALIAS_SLOTS; k++) {
        masses[k] = (uint64_t)ldexp(weights[k], scale);
        total += masses[k];
    }
    for (unsigned k = 0; k < ALIAS_SLOTS; k++) {
        if (masses[k] == 0)
            continue;
        const uint128 owed = (masses[k] << bits) + carried;
        masses[k] = owed / total;
        carried = owed - masses[k] * total;
    }
}

/* Vose's construction. It overwrites `masses`. */
static void fill_slots(uint128 masses[ALIAS_SLOTS], unsigned threshold_bits,
                       uint64_t slots[ALIAS_SLOTS])
{
    const uint128 full = (uint128)1 << threshold_bits;
    uint8_t small[ALIAS_SLOTS], large[ALIAS_SLOTS];
    unsigned smalls = 0, larges = 0;
    for (unsigned k = 0; k < ALIAS_SLOTS; k++) {
        slots[k] = (uint64_t)k << 56; /* a slot that stays full is its own alias */
        if (masses[k] < full)
            small[smalls++] = (uint8_t)k;
        else
            large[larges++] = (uint8_t)k;
    }
    while (smalls > 0 && larges > 0) {
        const uint8_t own = small[--smalls], alias = large[larges - 1];
        slots[own] = (uint64_t)alias << 56 | (uint64_t)masses[own] << (56 - threshold_bits);
        masses[alias] -= full - masses[own];
        if (masses[alias] < full) {
            larges--;
            small[smalls++] = alias;
        }
    }
}

void build_alias_table(const double weights[ALIAS_SLOTS], unsigned threshold_bits,
                       uint64_t slots[ALIAS_SLOTS])
{
    uint128 masses[ALIAS_SLOTS];
    apportion(weights, threshold_bits + 8, masses);
    fill_slots(masses, threshold_bits, slots);
}

void build_exact_alias_table(const uint64_t weights[ALIAS_SLOTS], unsigned threshold_bits,
                             uint64_t slots[ALIAS_SLOTS])
{
    uint128 masses[ALIAS_SLOTS];
    for (unsigned k = 0; k < ALIAS_SLOTS; k++)
        masses[k] = weights[k];
    fill_slots(masses, threshold_bits, slots);
}
