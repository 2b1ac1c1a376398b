#include "kernels/generators/framework/plan.h"

#include <math.h>

#include "kernels/core/generator.h"
#include "kernels/core/planner.h"

void plan_framework_draw(struct plan *plan, enum draw draw32, enum draw draw64)
{
    struct program *p = &plan->program;
    plan_real_draw(plan, draw32, draw64);
    p->lower = real_of(-INFINITY);
    p->upper = real_of(INFINITY);
    plan_within(plan, -INFINITY, INFINITY);
    if (plan->spec.dtype->size == 2)
        p->framework.unused_bits = 23 - (unsigned)plan->spec.dtype->mantissa_bits;
}

bool round_param(struct plan *plan, enum param param, struct real *value, struct error *error)
{
    const struct dtype *dtype = plan->spec.dtype;
    const double given = plan->spec.params[param].real, rounded = dtype_round(dtype, given);
    if (fabs(rounded) > dtype->max)
        return fail_outside(dtype, params[param].key.name, given, error);
    *value = real_of(rounded);
    return true;
}

bool plan_framework_bounds(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct dtype *dtype = plan->spec.dtype;
    double low = 0, high = 0;
    if (!resolve_real_bounds(&plan->spec, &low, &high, error) ||
        !round_param(plan, PARAM_LOW, &p->shift, error) ||
        !round_param(plan, PARAM_HIGH, &p->framework.high, error))
        return false;
    const double span = dtype_round(dtype, p->framework.high.f64 - p->shift.f64);
    if (span > dtype->max)
        return fail_key(error, "high", "high - low overflows %s", dtype->name);
    p->scale = real_of(span);
    return true;
}

const struct modulo_rule torch_modulo_rule = {
    .max_high = INT64_MAX,
    .wide_from = 1 << 28,
    .draw32 = DRAW_TORCH_MODULO32,
    .draw64 = DRAW_TORCH_MODULO64,
};

bool plan_modulo(struct plan *plan, const struct modulo_rule *rule, struct error *error)
{
    struct spec *spec = &plan->spec;
    int128 low = 0, span = 0;
    if (!spec_has(spec, PARAM_HIGH))
        return fail_key(error, "high", "generator %s needs it for integers", spec->generator->name);
    if (!resolve_integer_bounds(spec, &low, &span, error))
        return false;
    if (low + span > rule->max_high)
        return fail_key(error, "high", "generator %s takes at most %s here", spec->generator->name,
                        integer_digits(rule->max_high).text);
    const bool wide = span >= rule->wide_from;
    plan_draw(plan, wide ? rule->draw64 : rule->draw32);
    set_integer_range(&plan->program, low, span);
    plan->program.framework.inverse = (wide ? UINT64_MAX : UINT32_MAX) / (uint64_t)span;
    return true;
}
