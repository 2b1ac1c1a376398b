/* quotient_by_reciprocal rounds as a division does.
 *
 * Before its last rounding, its result is within 2^-22 units in the last place of the true
 * quotient. So it can round otherwise only if the quotient is that near to a midpoint between two
 * floats. For whole mantissas a and b, and an odd m of 25 bits, that means |a 2^k - b m| <= 8,
 * where k is 24 or
 * 25. These pairs are few enough to try them all. */
#include "kernels/lanes/scalar.h"

#include "kernels/quant/arithmetic.h"
#include "tests/support/support.h"

#define LEAST ((int64_t)1 << 23) /* mantissa */
#define NEAR 8

/* Of an odd number, modulo 2^32, by Newton's method. */
static uint32_t inverse_of(uint32_t odd)
{
    uint32_t inverse = odd;
    for (int step = 0; step < 4; step++)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/* Tries each a with a 2^k - b m = gap, and returns how many there are. */
static unsigned try_gap(int64_t b, int k, int64_t gap, int twos, uint32_t inverse)
{
    const int64_t period = (int64_t)1 << (k - twos);
    const int64_t least_m = (int64_t)(-(uint32_t)(gap / (1 << twos)) * inverse) & (period - 1);
    unsigned tried = 0;
    for (int64_t m = least_m; m < 4 * LEAST; m += period) {
        const int64_t a = (b * m + gap) >> k;
        if (m < 2 * LEAST || m % 2 == 0 || a < LEAST || a >= 2 * LEAST)
            continue;
        const float x = (float)a, divisor = (float)b;
        const float found = quotient_by_reciprocal(x, divisor, 1 / divisor);
        if (found != x / divisor)
            print_error("%.0f / %.0f\n", x, divisor);
        assert_true(found == x / divisor);
        tried++;
    }
    return tried;
}

/* A gap has at least b's factors of two, and is not 0: no quotient is itself a midpoint. */
static void every_quotient_near_a_midpoint_is_right(void **state)
{
    (void)state;
    uint64_t tried = 0;
    for (int64_t b = LEAST; b < 2 * LEAST; b++) {
        const int twos = __builtin_ctzll((uint64_t)b);
        const uint32_t inverse = inverse_of((uint32_t)(b >> twos));
        for (int64_t gap = 1 << twos; gap <= NEAR; gap += 2 << twos)
            for (int k = 24; k <= 25; k++)
                tried += try_gap(b, k, gap, twos, inverse) + try_gap(b, k, -gap, twos, inverse);
    }
    assert_true(tried > 4 * LEAST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_quotient_near_a_midpoint_is_right)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
