/* The generators `tensorflow` and `tensorflow-stateless`, which differ only in their key. */
#include "kernels/generators/framework/plan.h"
#include "kernels/core/planner.h"
#include "kernels/generators/generators.h"

#include "kernels/lanes/scalar.h"
#include "kernels/stages/tile.h"

#include "kernels/math/philox4x32.h"

static bool plan_values(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct spec *spec = &plan->spec;
    double mean = 0, stddev = 0;
    if (spec->dist == DIST_BITS) {
        plan_draw(plan, DRAW_BITS);
        return true;
    }
    if (dtype_is_integer(spec->dtype)) {
        const struct modulo_rule rule = {
            .max_high = dtype_max(spec->dtype),
            .wide_from = spec->dtype->size == 8 ? 0 : INTEGER_LIMIT, /* by the dtype alone */
            .draw32 = DRAW_TF_MODULO32,
            .draw64 = DRAW_TF_MODULO64,
        };
        return plan_modulo(plan, &rule, error);
    }
    if (spec->dist == DIST_UNIFORM) {
        plan_framework_draw(plan, DRAW_TF_UNIFORM32, DRAW_TF_UNIFORM64);
        return plan_framework_bounds(plan, error);
    }
    if (spec->dist == DIST_NORMAL)
        plan_framework_draw(plan, DRAW_TF_NORMAL32, DRAW_TF_NORMAL64);
    else
        plan_framework_draw(plan, DRAW_TF_TRUNCATED32, DRAW_TF_TRUNCATED64);
    return resolve_moments(plan, &mean, &stddev, error) &&
           round_param(plan, PARAM_MEAN, &p->shift, error) &&
           round_param(plan, PARAM_STDDEV, &p->scale, error);
}

static bool plan_stateful(struct plan *plan, struct error *error)
{
    set_philox_key(&plan->program, plan->spec.seed, plan->spec.stream);
    return plan_values(plan, error);
}

/* The two seeds are scrambled by one Philox block under a fixed key. */
static bool plan_stateless(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    uint8_t block[GROUP_BYTES];
    set_philox_key(&plan->program, 0x02461E293EC8F720, spec->stream);
    philox_words(&plan->program, (struct groups){.first = spec->seed}, 1, block);
    set_philox_key(&plan->program, load_u64(block), load_u64(block + 8));
    if (dtype_is_integer(spec->dtype) && !spec_has(spec, PARAM_LOW) && !spec_has(spec, PARAM_HIGH))
        spec->dist = DIST_BITS; /* minval = maxval = None */
    return plan_values(plan, error);
}

#define SIGNED (DTYPE_BIT(INT32) | DTYPE_BIT(INT64))
#define DISTRIBUTIONS                                                                              \
    [DIST_UNIFORM] = {.dtypes = DTYPES_FLOAT_16_TO_64 | SIGNED, .params = BOUNDS},                 \
    [DIST_NORMAL] = {.dtypes = DTYPES_FLOAT_16_TO_64, .params = MOMENTS},                          \
    [DIST_TRUNCATED_NORMAL] = {.dtypes = DTYPES_FLOAT_16_TO_64, .params = MOMENTS}

static const struct dist_info stateful_supports[DIST_COUNT] = {DISTRIBUTIONS};
static const struct dist_info stateless_supports[DIST_COUNT] = {
    DISTRIBUTIONS,
    [DIST_BITS] = {.dtypes = SIGNED | DTYPE_BIT(UINT32) | DTYPE_BIT(UINT64)},
};

const struct generator tensorflow_generator = {
    .name = "tensorflow",
    .has_seed = true,
    .has_stream = true,
    .plan = plan_stateful,
    .supports = stateful_supports,
};

const struct generator tensorflow_stateless_generator = {
    .name = "tensorflow-stateless",
    .has_seed = true,
    .has_stream = true,
    .plan = plan_stateless,
    .supports = stateless_supports,
};
