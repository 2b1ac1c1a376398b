/* The generator `torch-cpu`. Its program holds the constants and the store. Integers also use the
 * transform of torch-cuda's draw; for floats the draw only selects the store. */
#include <math.h>

#include "kernels/core/planner.h"
#include "kernels/generators/framework/plan.h"
#include "kernels/generators/generators.h"

/* The bounds are values of the working type, but a result is compared with `high` in the dtype. */
static bool plan_uniform(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct dtype *dtype = plan->spec.dtype, *working = dtype_working(dtype);
    double low = 0, high = 0;
    struct real stored_low;
    plan_framework_draw(plan, DRAW_TORCH_UNIFORM32, DRAW_TORCH_UNIFORM64);
    if (!resolve_real_bounds(&plan->spec, &low, &high, error) ||
        !round_param(plan, PARAM_LOW, &stored_low, error) ||
        !round_param(plan, PARAM_HIGH, &p->framework.high, error))
        return false;
    p->shift = real_of(dtype_round(working, low));
    const double span = dtype_round(working, dtype_round(working, high) - p->shift.f64);
    if (span > dtype->max)
        return fail_key(error, "high", "high - low overflows %s", dtype->name);
    p->scale = real_of(span);
    return true;
}

static bool plan_normal(struct plan *plan, struct error *error)
{
    const struct dtype *working = dtype_working(plan->spec.dtype);
    double mean = 0, stddev = 0;
    plan_framework_draw(plan, DRAW_TORCH_NORMAL32, DRAW_TORCH_NORMAL64);
    if (!resolve_moments(plan, &mean, &stddev, error))
        return false;
    /* Infinite parameters would make NaNs, whose bits differ between processors. */
    if (fabs(mean) > working->max)
        return fail_outside(working, "mean", mean, error);
    if (stddev > working->max)
        return fail_outside(working, "stddev", stddev, error);
    if (plan->spec.dtype->kind == KIND_COMPLEX) /* the two parts share the variance */
        plan->program.scale = real_of(stddev / M_SQRT2);
    return true;
}

static bool plan_torch_cpu(struct plan *plan, struct error *error)
{
    if (dtype_is_integer(plan->spec.dtype))
        return plan_modulo(plan, &torch_modulo_rule, error);
    if (plan->spec.dist == DIST_UNIFORM)
        return plan_uniform(plan, error);
    return plan_normal(plan, error);
}

#define REALS (DTYPES_FLOAT_16_TO_64 | DTYPES_COMPLEX)

static const struct dist_info supports[DIST_COUNT] = {
    [DIST_UNIFORM] = {.dtypes = REALS | DTYPES_INTEGER | DTYPE_BIT(BOOL), .params = BOUNDS},
    [DIST_NORMAL] = {.dtypes = REALS, .params = MOMENTS},
};

const struct generator torch_cpu_generator = {
    .name = "torch-cpu",
    .has_seed = true,
    .sequence = &torch_cpu_sequence,
    .plan = plan_torch_cpu,
    .supports = supports,
};
