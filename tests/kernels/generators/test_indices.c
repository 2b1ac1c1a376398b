/* The samplers of indices, fed the words that Philox hardly ever gives. */
#include "tests/support/support.h"

#include "kernels/lanes/scalar.h"
#include "kernels/math/f64.h"
#include "kernels/math/integer.h"
#include "kernels/stages/tile.h"

static uint64_t given_first, given_second;

/* In place of kernels/math/philox4x32.h. */
LANE_FN void philox_block64(const struct program *p, vu64 *first, vu64 *second)
{
    (void)p;
    *first = given_first;
    *second = given_second;
}

#include "kernels/generators/philox/indices/distinct.h"
#include "kernels/generators/philox/indices/permutation.h"

#define ROW 6
#define WORD_MIXES 4

typedef void sampler(const struct program *p, struct groups groups, size_t count, uint8_t *out);

/* A row from blocks whose halves are each all zeros or all ones, by the bits of `mix`. It must be
 * the same from one tile and, as on a GPU, from a group at a time. */
static void make_row(sampler *sample, const char *query, unsigned mix, uint64_t row[ROW])
{
    struct plan plan;
    plan_query(&plan, "shape=%d&%s", ROW, query);
    given_first = mix & 1 ? UINT64_MAX : 0;
    given_second = mix & 2 ? UINT64_MAX : 0;
    sample(&plan.program, (struct groups){0}, ROW / 2, (uint8_t *)row);
    for (size_t group = 0; group < ROW / 2; group++) {
        uint64_t pair[2];
        sample(&plan.program, (struct groups){.first = group}, 1, (uint8_t *)pair);
        assert_memory_equal(pair, row + 2 * group, sizeof pair);
    }
}

struct sampler_case {
    const char *query;
    uint64_t least, most;
    uint64_t never; /* a bit for each value between them whose weight is 0 */
};

static void check_case(sampler *sample, const struct sampler_case *c, bool is_distinct)
{
    for (unsigned mix = 0; mix < WORD_MIXES; mix++) {
        uint64_t row[ROW] = {0};
        make_row(sample, c->query, mix, row);
        for (size_t k = 0; k < ROW; k++) {
            assert_in_range(row[k], c->least, c->most);
            assert_false(row[k] < 64 && (c->never >> row[k]) & 1);
            for (size_t earlier = 0; is_distinct && earlier < k; earlier++)
                assert_int_not_equal(row[earlier], row[k]);
        }
    }
}

static void permutations_stay_distinct(void **state)
{
    (void)state;
    static const struct sampler_case cases[] = {
        {.query = "dist=permutation", .most = ROW - 1},
        {.query = "dist=permutation&low=5&high=22", .least = 5, .most = 21},
        {.query = "dist=permutation&high=0x4000000000000000", .most = INT64_MAX / 2},
        {.query = "dist=permutation&high=0x3fffffffffffffff", .most = INT64_MAX / 2 - 1},
    };
    for (size_t k = 0; k < COUNT_OF(cases); k++)
        check_case(permutation, &cases[k], true);
}

static void choices_have_a_weight(void **state)
{
    (void)state;
    static const struct sampler_case cases[] = {
        {.query = "dist=categorical&weights=0,0.1,0,0.2,0.7,0", .least = 1, .most = 4, .never = 4},
        {.query = "dist=categorical&weights=0,5e-324", .least = 1, .most = 1},
        {.query = "dist=zipf&high=1"},
        {.query = "dist=zipf&high=257&exponent=0", .most = 256},
        {.query = "dist=zipf&high=0x100000000&exponent=0", .most = UINT32_MAX},
        {.query = "dist=zipf&high=0x100000000&exponent=1e308"},
    };
    for (size_t k = 0; k < COUNT_OF(cases); k++)
        check_case(weighted_indices, &cases[k], false);
}

static void distinct_rows_end(void **state)
{
    (void)state;
    static const struct sampler_case cases[] = {
        {.query = "dist=categorical&distinct=true&weights=0,1e308,1,0,5e-324,1,1,1e-300,0",
         .least = 1,
         .most = 7,
         .never = 8},
        {.query = "dist=zipf&distinct=true&high=6", .most = 5},
        {.query = "dist=zipf&distinct=true&high=1024&exponent=0", .most = 1023},
        {.query = "dist=zipf&distinct=true&high=1024&exponent=1e308", .most = 5},
    };
    for (size_t k = 0; k < COUNT_OF(cases); k++)
        check_case(distinct_indices, &cases[k], true);
}

/* A steep tail runs out of fractions before it gets to the last rank. */
static void a_tail_runs_from_its_first_rank_to_its_last(void **state)
{
    (void)state;
    static const double exponents[] = {0, 0.5, 1, 1.000001, 1.2, 2, 10, 130};
    for (size_t k = 0; k < COUNT_OF(exponents); k++) {
        struct plan plan;
        plan_query(&plan, "shape=1&dist=zipf&high=0x100000000&exponent=%.9g", exponents[k]);
        const struct zipf_tail *tail = &plan.program.indices.weighted.tail;
        assert_int_equal(zipf_tail_pick(tail, 0), TAIL_SLOT);
        assert_in_range(zipf_tail_pick(tail, UINT64_MAX),
                        exponents[k] < 2 ? UINT32_MAX : ALIAS_SLOTS, UINT32_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(permutations_stay_distinct),
        cmocka_unit_test(choices_have_a_weight),
        cmocka_unit_test(distinct_rows_end),
        cmocka_unit_test(a_tail_runs_from_its_first_rank_to_its_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
