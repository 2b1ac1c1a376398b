/* Single stages, fed the inputs that random words hardly ever are. */
#include <math.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "proto/formats/element.h"
#include "tests/support/support.h"

#define GROUPS ((size_t)192) /* a multiple of every batch */
#define FLOATS (GROUPS * GROUP_BYTES / sizeof(float))

/* Every mix of all-zero and all-one words in a group. */
static void fill_with_extremes(uint32_t words[FLOATS])
{
    for (size_t k = 0; k < FLOATS; k++)
        words[k] = ((k / 4) >> (k % 4)) & 1 ? UINT32_MAX : 0;
}

static void extreme_words_give_finite_values(void **state)
{
    (void)state;
    static const char *const specs[] = {
        "dist=uniform",
        "dist=normal",
        "dist=lognormal",
        "dist=exponential",
        "dist=truncated_normal",
        "dist=truncated_normal&low=-inf",
        "dist=truncated_normal&low=10",
        "dist=truncated_normal&high=-10",
        "generator=tensorflow",
        "generator=tensorflow&dist=normal",
        "generator=torch-cuda",
        "generator=jax",
        "generator=jax&dist=normal",
    };
    uint32_t words[FLOATS];
    uint8_t expected[sizeof words], values[sizeof words];
    fill_with_extremes(words);
    for (size_t k = 0; k < 2 * COUNT_OF(specs); k++) {
        struct plan plan;
        plan_query(&plan, "shape=1&dtype=%s&%s", k % 2 ? "float64" : "float32", specs[k / 2]);
        const struct program *p = &plan.program;
        scalar_stages.draws[p->draw].transform(p, (uint8_t *)words, GROUPS, expected);
        for (size_t at = 0; at < sizeof expected; at += p->element_bytes)
            assert_true(isfinite(element_number(plan.dtype, expected + at, 0)));
        for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
            if (!isa_usable(isa))
                continue;
            isa->stages->draws[p->draw].transform(p, (uint8_t *)words, GROUPS, values);
            assert_same_bytes(expected, values, sizeof values, isa->name, &plan);
        }
    }
}

/* Returns whether the plan leaves out its clamps. */
static bool check_promise(const char *dtype, const char *keys, double last_value)
{
    struct plan plan;
    plan_query(&plan, "shape=1&dtype=%s&%s=%.17g", dtype, keys, last_value);
    const struct program *p = &plan.program;
    if (!p->is_within_clamps)
        return false;
    uint32_t words[FLOATS];
    float values[FLOATS];
    fill_with_extremes(words);
    scalar_stages.draws[p->draw].transform(p, (uint8_t *)words, GROUPS, (uint8_t *)values);
    for (size_t k = 0; k < FLOATS; k++)
        assert_true(values[k] >= p->lower.f32 && values[k] <= p->upper.f32);
    return true;
}

/* Only vector stores leave the clamps out, so a value beyond them would differ between back ends,
 * but too rarely for a comparison of tensors to see it. */
static void extreme_words_need_no_clamp_that_a_plan_leaves_out(void **state)
{
    (void)state;
    static const enum dtype_id ids[] = {
        DTYPE_INT8,     DTYPE_UINT8,    DTYPE_INT16,   DTYPE_UINT16,   DTYPE_E4M3,   DTYPE_E5M2,
        DTYPE_E4M3FNUZ, DTYPE_E5M2FNUZ, DTYPE_FLOAT16, DTYPE_BFLOAT16, DTYPE_FLOAT32};
    for (size_t k = 0; k < COUNT_OF(ids); k++) {
        const struct dtype *dtype = &dtypes[ids[k]];
        const double max = dtype_is_integer(dtype) ? (double)dtype_max(dtype) : dtype->max;
        bool any = false;
        for (int step = 0; step < 32; step++) {
            const double scale = max * exp2(-step / 4.0);
            any |= check_promise(dtype->name, "dist=normal&stddev", scale);
            any |= check_promise(dtype->name, "dist=lognormal&stddev", log(scale + 1) / 4);
            any |= check_promise(dtype->name, "dist=exponential&rate", 1 / scale);
            if (!dtype_is_integer(dtype)) {
                any |= check_promise(dtype->name, "dist=gamma&alpha=1&rate", 2 / scale);
                any |= check_promise(dtype->name, "dist=uniform&high", scale);
            }
        }
        assert_true(any);
    }
}

/* dtype.c rounds with ldexp and rint, and shares nothing with the kernels' bit tricks. */
static void check_conversions(const struct plan *plan, const uint32_t bits[FLOATS])
{
    const struct dtype *dtype = plan->dtype;
    uint8_t expected[2 * FLOATS], found[2 * FLOATS];
    for (size_t k = 0; k < FLOATS; k++) {
        const double value = dtype_decode(&dtypes[DTYPE_FLOAT32], bits[k]);
        const uint64_t code =
            dtype_encode(dtype, fmax(-dtype->max, fmin(dtype_round(dtype, value), dtype->max)));
        memcpy(expected + k * dtype->size, &code, dtype->size);
    }
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        isa->stages->stores[plan->program.store](&plan->program, (const uint8_t *)bits, GROUPS,
                                                 found);
        assert_same_bytes(expected, found, FLOATS * dtype->size, isa->name, plan);
    }
}

/* Leaves out the clamps, as a plan does whose values all lie between them. */
static void check_unclamped(struct plan plan, const uint32_t bits[FLOATS])
{
    uint32_t within[FLOATS];
    for (size_t k = 0; k < FLOATS; k++) {
        const double value = dtype_decode(&dtypes[DTYPE_FLOAT32], bits[k]);
        const bool is_within = value >= plan.program.lower.f64 && value <= plan.program.upper.f64;
        within[k] = is_within ? bits[k] : 0x3f800000; /* 1 */
    }
    plan.program.is_within_clamps = true;
    check_conversions(&plan, within);
}

/* Every value that any of the types holds, every tie, and the float32 on either side of each. */
static void narrow_floats_round_to_nearest_even_and_saturate(void **state)
{
    (void)state;
    static const char *const names[] = {"float16",  "bfloat16", "e4m3", "e5m2",
                                        "e4m3fnuz", "e5m2fnuz", "e8m0"};
    for (size_t type = 0; type < COUNT_OF(names); type++) {
        struct plan plan;
        uint32_t bits[FLOATS];
        plan_query(&plan, "shape=1&dist=normal&dtype=%s", names[type]);
        plan.program.is_within_clamps = false;
        for (uint32_t k = 0; k < 3 << 20; k++) {
            const uint32_t candidate = (k / 3 << 12) + k % 3 - 1;
            const bool is_nan = (candidate & 0x7fffffff) > 0x7f800000;
            bits[k % FLOATS] = is_nan ? 0 : candidate;
            if ((k + 1) % FLOATS == 0) {
                check_conversions(&plan, bits);
                check_unclamped(plan, bits);
            }
        }
    }
}

static void codes_and_values_match_one_to_one(void **state)
{
    (void)state;
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++) {
        if (dtype->kind != KIND_FLOAT || dtype->size > 2)
            continue;
        const unsigned bits = dtype->is_pair ? 4 : 8 * dtype->size;
        for (uint64_t code = 0; code < (uint64_t)1 << bits; code++) {
            const double value = dtype_decode(dtype, code);
            assert_true(isnan(value) || dtype_encode(dtype, value) == code);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(extreme_words_give_finite_values),
        cmocka_unit_test(extreme_words_need_no_clamp_that_a_plan_leaves_out),
        cmocka_unit_test(narrow_floats_round_to_nearest_even_and_saturate),
        cmocka_unit_test(codes_and_values_match_one_to_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
