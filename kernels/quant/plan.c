#include "kernels/quant/plan.h"

#include "kernels/quant/regions.h"

/* The first read to touch a block measures the whole block, and so takes longer than later reads.
 * It may take BURST_FACTOR times what the cost says, or the time of BURST_VALUES values. */
#define BURST_FACTOR 64
#define BURST_VALUES 0x1p25

bool quant_choose(struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (spec_has(spec, PARAM_QUANT))
        return choose_scheme(plan, error);
    for (enum param param = 0; param < PARAM_COUNT; param++)
        if (params[param].role == ROLE_QUANT && spec_has(spec, param))
            return fail_key(error, params[param].key.name,
                            "is for a quantised tensor; add quant, as in quant=%s, or leave it out",
                            param == PARAM_PART || param == PARAM_GLOBAL_SCALE ? "nvfp4" : "fp8");
    return !spec->dtype->is_pair || choose_float4(plan, error);
}

/* About how many of a block's outputs the slice takes along an axis. */
static double outputs_per_block(const struct axis_range *range)
{
    return (double)min_u64(divide_up(range->per_block, range->step), range->count);
}

/* How many values of the source are computed for each element of the output. */
static double values_per_element(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    const double block = (double)quant->block_rows * quant->block_columns;
    if (makes_scales(quant) || quant->packs_float4)
        return block;
    const struct slicing slicing = slicing_of(plan, quant);
    const double rows = outputs_per_block(&slicing.rows);
    const double columns = outputs_per_block(&slicing.columns);
    const double usual = block / (rows * columns) + (quant->packs_pairs ? 2 : 1);

    /* A read may be part of one line of the output, which crosses many blocks. */
    double along = columns, line = (double)slicing.columns.count;
    if (plan->spec.column_major) {
        along = slicing.matrices > 1 ? 1 : rows;
        line = (double)(slicing.matrices * slicing.rows.count);
    }
    const double burst = block / along;
    if (burst * line > BURST_VALUES && burst / BURST_FACTOR > usual)
        return burst / BURST_FACTOR;
    return usual;
}

/* The least number of consecutive values that the source is usually asked for. */
static uint64_t source_run(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    const struct view *view = &plan->row_major_view;
    if (plan->spec.column_major || view->axes[0].stride != 1)
        return 1;
    if (view->rank == 1 && quant->block_rows == 1)
        return quant->columns;
    return quant->block_columns;
}

void quant_set_cost(struct plan *plan)
{
    if (plan->count == 0)
        return;
    const struct quant_plan *quant = &plan->quant;
    const uint64_t bytes = source_bytes(quant->source);
    const uint64_t source_cost = plan->cost + plan->run_cost / (source_run(plan) * bytes);
    const double ratio = values_per_element(plan) * (double)bytes / quant->output_bytes;
    plan->cost = source_cost * (ratio > 1 ? (uint64_t)ratio : 1);
    plan->run_cost = 0;
}

bool plan_quant(struct plan *plan, struct error *error)
{
    struct quant_plan *quant = &plan->quant;
    if (!quant->is_used)
        return true;
    const struct spec *spec = &plan->spec;
    quant->columns = spec->rank > 0 ? spec->shape[spec->rank - 1] : 1;
    quant->rows = spec->rank > 1 ? spec->shape[spec->rank - 2] : 1;
    if (!(quant->packs_float4 ? plan_float4(plan, error) : plan_scheme(plan, error)))
        return false;
    quant->output_bytes = plan->dtype->size;
    return true;
}
