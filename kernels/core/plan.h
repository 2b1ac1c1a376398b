/* A plan is a checked spec, with every constant that filling needs. It owns nothing.
 *
 * Its output is made in up to three layers. The program makes *values*, the overlay changes some of
 * them, and the quantisation turns blocks of them into codes or scales. */
#pragma once

#include "kernels/base/integers.h"
#include "kernels/core/overlay.h"
#include "kernels/core/program.h"
#include "kernels/core/quant.h"
#include "kernels/core/spec.h"
#include "kernels/core/view.h"

struct plan {
    /* Canonical: defaults are filled in, the `stop` of a range has become a shape, and each axis of
     * the output has a slice whose ends lie inside it. With `quant`, its shape and dtype are the
     * source's, and not the output's. */
    struct spec spec;

    /* The values: */
    uint64_t whole_count;
    /* Each axis's stride in the program's index. Row-major, unless the generator sets others. */
    uint64_t strides[MAX_RANK];
    uint64_t row_major_strides[MAX_RANK];
    struct program program;
    struct overlay overlay;
    struct quant_plan quant;

    /* The output, before slicing: */
    const struct dtype *dtype;
    int whole_rank;
    uint64_t whole_shape[MAX_RANK];

    /* And after: */
    int rank;
    uint64_t shape[MAX_RANK];
    uint64_t count, bytes;
    struct view view;           /* to the program's indices; if quantised, as row_major_view */
    struct view row_major_view; /* to row-major indices in `whole_shape` */

    /* `cost` is roughly how many times longer a byte of output takes than a byte of a plain normal,
     * and at least 1. A planner gives it for long runs of consecutive elements, and gives the work
     * of starting a run, in bytes, as `run_cost`. plan_create then adds that work to `cost`. */
    uint64_t cost, run_cost;
};

static inline uint64_t slice_length(const struct slice *slice)
{
    if (slice->stop <= slice->start)
        return 0;
    return divide_up((uint64_t)(slice->stop - slice->start), (uint64_t)slice->step);
}

/* kernels/engine/plan.c: checks a spec, and plans it. */
bool plan_create(struct plan *plan, const struct spec *spec, struct error *error);
/* slice.c, for plan_create: resolves the spec's slices, and sets the output's shape and views. */
bool plan_slice(struct plan *plan, struct error *error);
/* slice.c: swaps the last two axes of a finished plan's output. Only the plan's spec keeps the
 * shape from before. It refuses all but a whole tensor whose elements are independent. */
bool plan_transpose(struct plan *plan, struct error *error);

/* Whether the output is one run of consecutive indices. */
static inline bool plan_is_contiguous(const struct plan *plan)
{
    return plan->view.rank == 1 && plan->view.axes[0].stride == 1;
}

/* Neighbouring columns share their groups, so making fewer elements than this wastes work. */
static inline uint64_t plan_grain(const struct plan *plan)
{
    const struct columns columns = view_columns(&plan->view);
    if (columns.height == 1 || plan->quant.is_used)
        return 1;
    return columns.height * min_u64(columns.across, (uint64_t)1 << plan->program.group_shift);
}

/* How many elements of the output take about as long as `bytes` of a plain tensor: at least 1, and
 * whole grains if there is time for one. With a grain of 1, it is a power of two if `bytes` is. */
static inline uint64_t plan_elements_worth(const struct plan *plan, uint64_t bytes)
{
    const int doublings = 63 - __builtin_clzll(plan->cost);
    uint64_t count = (bytes >> doublings) / plan->dtype->size;
    const uint64_t grain = plan_grain(plan);
    if (grain > 1 && count > grain)
        count -= count % grain;
    return count > 0 ? count : 1;
}
