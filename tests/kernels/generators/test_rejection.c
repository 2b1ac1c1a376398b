/* Poisson, binomial, gamma, beta and Student's t, fed the words that Philox hardly ever gives.
 * Compiled once for each instruction set, with LANES_HEADER and ISA_NAME defined. */
#include LANES_HEADER

#include <math.h>

#include "kernels/cpu/isa.h"
#include "tests/support/support.h"

#include "kernels/math/f64.h"
#include "kernels/stages/tile.h"

#define GROUPS ((size_t)576) /* a multiple of every batch, and more than a span */

/* What every block holds. */
static uint32_t stuck_words[4];

/* Takes the place of kernels/math/philox4x32.h. */
static void philox_rounds(const uint32_t keys[20], vu32 words[WAYS][4], uint8_t *out)
{
    (void)keys;
    (void)words;
    for (size_t block = 0; block < BATCH; block++)
        memcpy(out + block * GROUP_BYTES, stuck_words, GROUP_BYTES);
}

#include "kernels/generators/philox/rejection/stages.h"

static const struct sampler_case {
    const char *query;
    double least, most;
    bool counts;
} cases[] = {
    {.query = "dist=poisson&rate=0", .counts = true},
    {.query = "dist=poisson&rate=3", .most = 40, .counts = true},
    {.query = "dist=poisson&rate=128", .least = 30, .most = 255, .counts = true},
    {.query = "dist=poisson&rate=128.5", .least = 5, .most = 255, .counts = true},
    {.query = "dist=poisson&rate=9e15", .least = 9e15 - 1e9, .most = 9e15 + 1e9, .counts = true},
    {.query = "dist=binomial&trials=1", .most = 1, .counts = true},
    {.query = "dist=binomial&trials=9&p=1", .least = 9, .most = 9, .counts = true},
    {.query = "dist=binomial&trials=9&p=0.9", .most = 9, .counts = true},
    {.query = "dist=binomial&trials=513", .most = 513, .counts = true},
    {.query = "dist=binomial&trials=1e15&p=0.9", .least = 8e14, .most = 1e15, .counts = true},
    {.query = "dist=gamma&alpha=5e-324", .most = 100},
    {.query = "dist=gamma&alpha=0.5", .least = 1e-100, .most = 100},
    {.query = "dist=gamma&alpha=1.01", .least = 1e-100, .most = 100},
    {.query = "dist=gamma&alpha=1e308", .least = 1e308, .most = 1e308},
    {.query = "dist=beta&alpha=5e-324&beta=5e-324", .most = 1},
    {.query = "dist=beta&alpha=0.0001&beta=0.5", .most = 1},
    {.query = "dist=beta&alpha=1&beta=3", .most = 1},
    {.query = "dist=beta&alpha=1.7e308&beta=1.7e308", .least = 0.5, .most = 0.5},
    {.query = "dist=student_t&df=2.000001", .least = -1e6, .most = 1e6},
    {.query = "dist=student_t&df=1e308", .least = -9, .most = 9},
};

/* With equal blocks, elements differ only by whether they are odd. */
static void check_case(const struct sampler_case *c, const struct program *p)
{
    double values[2 * GROUPS];
    rejection64(p, (struct groups){.first = 0}, GROUPS, (uint8_t *)values);
    for (size_t k = 0; k < COUNT_OF(values); k++) {
        const double value = values[k];
        const bool inside = value >= c->least && value <= c->most;
        if (!inside || (c->counts && value != floor(value)) || value != values[k % 2]) {
            print_error("%s gives %.17g at %zu\n", c->query, value, k);
            _fail(__FILE__, __LINE__);
        }
    }
}

static void stuck_words_end_in_a_value_in_the_support(void **state)
{
    (void)state;
    for (const struct sampler_case *c = cases; c < cases + COUNT_OF(cases); c++) {
        struct plan plan;
        plan_query(&plan, "shape=1&dtype=float64&%s", c->query);
        for (unsigned mix = 0; mix < 16; mix++) { /* of all-zero and all-one words */
            for (unsigned k = 0; k < 4; k++)
                stuck_words[k] = mix >> k & 1 ? UINT32_MAX : 0;
            check_case(c, &plan.program);
        }
    }
}

/* The least V is 2^-53, at which t is sqrt((df - 2) (2^(106 / df) - 1)). */
static void float32_reaches_as_far_into_the_tail_as_float64(void **state)
{
    (void)state;
    struct plan plan;
    float values[4 * GROUPS];
    plan_query(&plan, "shape=1&dist=student_t&df=3");
    memset(stuck_words, 0, sizeof stuck_words);
    rejection32(&plan.program, (struct groups){.first = 0}, GROUPS, (uint8_t *)values);
    assert_true(values[0] == (float)sqrt(exp2(106.0 / 3) - 1));
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(stuck_words_end_in_a_value_in_the_support),
        cmocka_unit_test(float32_reaches_as_far_into_the_tail_as_float64),
    };
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++)
        if (isa->stages == &OF_ISA(stages) && !isa_usable(isa))
            return 77;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
