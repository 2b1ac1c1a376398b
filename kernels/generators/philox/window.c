/* The normal CDF at the ends of a truncated normal's window.
 *
 * In a narrow window an error here goes straight into z, whose bound is a few units in the last
 * place, so the central part is summed in pairs of doubles. Like the kernels, it uses IEEE
 * operations alone. */
#include "kernels/core/planner.h"
#include "kernels/generators/philox/plan.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"

/* high + low, with low within half a unit of high's last place. */
struct pair {
    double high, low;
};

static const struct pair half = {0.5, 0};
static const struct pair inverse_root_2_pi = {0x1.9884533d43651p-2, -0x1.cbc0d30ebfd15p-56};

static struct pair exact_sum(double a, double b)
{
    double sum = a + b, b_part = sum - a;
    return (struct pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

static struct pair add(struct pair a, struct pair b)
{
    struct pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + (a.low + b.low));
}

static struct pair negate(struct pair a)
{
    return (struct pair){-a.high, -a.low};
}

static struct pair multiply(struct pair a, struct pair b)
{
    double product = a.high * b.high;
    return exact_sum(product, fma(a.high, b.high, -product) + (a.high * b.low + a.low * b.high));
}

static struct pair divide(struct pair a, double b)
{
    double quotient = a.high / b;
    return exact_sum(quotient, (fma(-quotient, b, a.high) + a.low) / b);
}

/* Phi(x) - 1/2 for |x| < 4, by its Taylor series. */
static struct pair central(double x)
{
    struct pair power = {x, 0}, sum = power;
    const struct pair ratio = multiply(power, (struct pair){-x / 2, 0});
    for (int n = 1; fabs(power.high) > 0x1p-80 * fabs(x); n++) {
        power = divide(multiply(power, ratio), n);
        sum = add(sum, divide(power, 2 * n + 1));
    }
    return multiply(sum, inverse_root_2_pi);
}

/* 1 - Phi(x) for x >= 4, by Laplace's continued fraction. */
static double far_tail(double x)
{
    if (x > 38)
        return 0;
    double denominator = x, square = x * x;
    for (int n = 48; n > 0; n--)
        denominator = x + n / denominator;
    double density = exp_f64(-square / 2) * inverse_root_2_pi.high;
    return fma(density, -fma(x, x, -square) / 2, density) / denominator;
}

struct cdf {
    struct pair below, centre, above; /* Phi, Phi - 1/2, 1 - Phi */
};

static struct cdf cdf_at(double x)
{
    if (fabs(x) < 4) {
        struct pair centre = central(x);
        return (struct cdf){
            .below = add(half, centre), .centre = centre, .above = add(half, negate(centre))};
    }
    struct pair tail = {far_tail(fabs(x)), 0}, centre = add(half, negate(tail));
    struct pair rest = add(half, centre);
    if (x > 0)
        return (struct cdf){.below = rest, .centre = centre, .above = tail};
    return (struct cdf){.below = tail, .centre = negate(centre), .above = rest};
}

void set_normal_window(struct program *program, double a, double b)
{
    const struct cdf from = cdf_at(a), to = cdf_at(b);
    struct pair mass = add(to.centre, negate(from.centre));
    if (a > 1)
        mass = add(from.above, negate(to.above));
    else if (b < -1)
        mass = add(to.below, negate(from.below));
    program->window.mass = real_of(mass.high > 0 ? mass.high : 0);
    program->window.below = real_of(from.below.high);
    program->window.above = real_of(to.above.high);
    program->window.centre = real_of(from.centre.high);
}
