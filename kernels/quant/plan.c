#include "kernels/quant/plan.h"

#include "kernels/core/slice.h"
#include "kernels/quant/patches.h"
#include "kernels/quant/planners.h"

/* The first piece of a stream to meet a block measures all of it, and so takes longer than the
 * next. It may take this many times what its cost says, or the time of this many values. */
#define BURST_FACTOR 64
#define BURST_VALUES 0x1p25

bool encoding_choose(struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (spec_has(spec, PARAM_QUANT))
        return choose_quant(plan, error);
    for (enum param param = 0; param < PARAM_COUNT; param++)
        if (params[param].role == ROLE_QUANT && spec_has(spec, param))
            return fail_key(error, params[param].key.name,
                            "is for a quantised tensor; add quant, as in quant=%s, or leave it out",
                            param == PARAM_PART || param == PARAM_GLOBAL_SCALE ? "nvfp4" : "fp8");
    return !spec->dtype->is_pair || choose_float4(plan, error);
}

/* About how many of a block's outputs the slice takes along an axis. */
static double outputs_per_block(const struct ruler *ruler)
{
    return (double)min_u64(divide_up(ruler->per_block, ruler->step), ruler->count);
}

/* How many values of the source are computed for each element of the output. */
static double values_per_element(const struct plan *plan)
{
    const struct encoding *encoding = &plan->encoding;
    const double block = (double)encoding->block_rows * encoding->block_columns;
    if (makes_scales(encoding) || encoding->packs_float4)
        return block;
    const struct slicing slicing = slicing_of(plan);
    const double rows = outputs_per_block(&slicing.rows);
    const double columns = outputs_per_block(&slicing.columns);
    const double usual = block / (rows * columns) + (encoding->packs_pairs ? 2 : 1);

    /* A piece may be part of one line of the output, which crosses many blocks. */
    double along = columns, line = (double)slicing.columns.count;
    if (plan->spec.column_major) {
        along = slicing.sheets > 1 ? 1 : rows;
        line = (double)(slicing.sheets * slicing.rows.count);
    }
    const double burst = block / along;
    if (burst * line > BURST_VALUES && burst / BURST_FACTOR > usual)
        return burst / BURST_FACTOR;
    return usual;
}

/* The least number of consecutive values that the source is usually asked for. */
static uint64_t source_run(const struct plan *plan)
{
    const struct encoding *encoding = &plan->encoding;
    const struct view *view = &plan->row_major_view;
    if (plan->spec.column_major || view->axes[0].stride != 1)
        return 1;
    if (view->rank == 1 && encoding->block_rows == 1)
        return encoding->columns;
    return encoding->block_columns;
}

/* Until now, the costs have been those of a byte of the source. */
static void set_cost(struct plan *plan)
{
    const struct encoding *encoding = &plan->encoding;
    const uint64_t bytes = source_bytes(encoding->source);
    const uint64_t source_cost = plan->cost + plan->run_cost / (source_run(plan) * bytes);
    const double ratio = values_per_element(plan) * (double)bytes / encoding->output_bytes;
    plan->cost = source_cost * (ratio > 1 ? (uint64_t)ratio : 1);
    plan->run_cost = 0;
}

bool plan_encoding(struct plan *plan, struct error *error)
{
    struct encoding *encoding = &plan->encoding;
    if (!encoding->is_used)
        return true;
    const struct spec *spec = &plan->spec;
    encoding->columns = spec->rank > 0 ? spec->shape[spec->rank - 1] : 1;
    encoding->rows = spec->rank > 1 ? spec->shape[spec->rank - 2] : 1;
    if (!(encoding->packs_float4 ? plan_float4(plan, error) : plan_quant(plan, error)))
        return false;
    encoding->output_bytes = plan->dtype->size;
    /* The cost depends on the slices. Resolving them again later changes nothing. */
    if (!plan_slice(plan, error))
        return false;
    if (plan->count > 0)
        set_cost(plan);
    return true;
}
