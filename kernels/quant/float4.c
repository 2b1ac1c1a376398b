/* Plans the dtype float4_e2m1fn_x2. Its values are planned as float32, so the checks that depend on
 * the dtype are made here: as with other floats, draws saturate, and a given value must fit. */
#include <inttypes.h>
#include <math.h>

#include "kernels/core/planner.h"
#include "kernels/generators/patterns/plan.h"
#include "kernels/quant/plan.h"

#define MAX_BYTES (INT64_MAX / (2 * sizeof(float)))

static const struct dtype *const float4 = &dtypes[DTYPE_E2M1_X2];

static bool check_value(const char *key, double value, struct error *error)
{
    if (!isfinite(value))
        return fail_key(error, key, "%s has no %s", float4->name,
                        isnan(value) ? "NaN" : "infinity");
    if (fabs(dtype_round(dtype_working(float4), value)) > float4->max)
        return fail_outside(float4, key, value, error);
    return true;
}

static bool check_param(const struct spec *spec, enum param param, struct error *error)
{
    return check_value(params[param].key.name, spec_real_or(spec, param, 0), error);
}

static bool check_given_values(const struct spec *spec, struct error *error)
{
    switch (spec->dist) {
    case DIST_UNIFORM:
        return check_param(spec, PARAM_LOW, error) && check_param(spec, PARAM_HIGH, error);
    case DIST_CONSTANT:
        return check_param(spec, PARAM_VALUE, error);
    case DIST_LINSPACE:
        return check_param(spec, PARAM_START, error) && check_param(spec, PARAM_STOP, error);
    case DIST_LIST:
        for (unsigned at = 0; at < spec->list.count; at++)
            if (!check_value("values", list_at(&spec->list, at).real, error))
                return false;
        return true;
    default:
        return true;
    }
}

/* A ramp's extremes lie at its corners. The spec is that of the values. */
static bool check_ramp(const struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (plan->whole_count == 0)
        return true;
    if (spec->dist == DIST_RANGE) {
        const double last = fma((double)(plan->whole_count - 1), spec_real_or(spec, PARAM_STEP, 1),
                                spec_real_or(spec, PARAM_START, 0));
        return check_param(spec, PARAM_START, error) && check_value("step", last, error);
    }
    if (spec->dist != DIST_LINEAR)
        return true;
    const double top = spec_real_or(spec, PARAM_OFFSET, 0);
    const double bottom =
        fma((double)(plan->quant.rows - 1), spec_real_or(spec, PARAM_DELTA_ROW, 0), top);
    const double last_column = (double)(plan->quant.columns - 1);
    const double step = spec_real_or(spec, PARAM_DELTA_COLUMN, 0);
    return check_value("offset", top, error) && check_value("delta_row", bottom, error) &&
           check_value("delta_column", fma(last_column, step, top), error) &&
           check_value("delta_column", fma(last_column, step, bottom), error);
}

/* `stop` counts values, and the shape counts bytes. */
static bool resolve_stop(struct spec *spec, struct error *error)
{
    uint64_t length = 0;
    if (!range_length(spec, &length, error))
        return false;
    if (length % 2 != 0)
        return fail_key(error, "stop",
                        "start, stop and step give %" PRIu64 " values, and %s holds them in pairs",
                        length, float4->name);
    if (!spec->has_shape) {
        spec->has_shape = true;
        spec->rank = 1;
        spec->shape[0] = length / 2;
    }
    const bool is_too_small = length > 0 && has_at_most(spec->shape, spec->rank, length / 2 - 1);
    if (is_too_small || !has_at_most(spec->shape, spec->rank, length / 2))
        return fail_key(error, "shape",
                        "must hold %" PRIu64 " bytes, for the %" PRIu64
                        " values that start, stop and step give",
                        length / 2, length);
    return true;
}

bool choose_float4(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (spec->dist == DIST_RANGE && spec_has(spec, PARAM_STOP) && !resolve_stop(spec, error))
        return false;
    if (!spec->has_shape) /* which is refused next */
        return true;
    if (spec->rank == 0)
        return fail_key(error, "shape",
                        "%s packs pairs along the last axis, so it needs one, as in shape=1",
                        float4->name);
    if (spec->dist == DIST_BITS)
        return true;
    uint64_t *last_extent = &spec->shape[spec->rank - 1];
    if (*last_extent > MAX_BYTES || !has_at_most(spec->shape, spec->rank, MAX_BYTES))
        return fail_key(error, "shape", "a whole tensor of %s must be under 2^60 bytes",
                        float4->name);
    if (!check_given_values(spec, error))
        return false;
    *last_extent *= 2;
    spec->dtype = &dtypes[DTYPE_FLOAT32];
    plan->quant.is_used = plan->quant.packs_float4 = true;
    return true;
}

bool plan_float4(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct quant_plan *quant = &plan->quant;
    if (!check_ramp(plan, error))
        return false;
    quant->scheme =
        (struct quant_scheme){.code = CODE_E2M1, .rule = SCALE_NONE, .lowest = -6, .highest = 6};
    quant->part = PART_VALUES;
    quant->source = FROM_FLOAT32;
    quant->block_rows = 1;
    quant->block_columns = 2;
    quant->packs_pairs = true;
    plan->dtype = spec->dtype = float4;
    plan->whole_shape[spec->rank - 1] = spec->shape[spec->rank - 1] = quant->columns / 2;
    return true;
}
