/* The generator `torch-cuda`. */
#include "kernels/generators/framework/plan.h"
#include "kernels/core/planner.h"
#include "kernels/generators/generators.h"
#include "kernels/generators/torch_cuda/models.h"

#define THREAD_BLOCK_SIZE 256
#define SAME_ON_EVERY_GPU 40960 /* elements: the threads of a T4, the smallest */

/* Finds how many threads PyTorch would launch: one for each element, in whole CUDA thread blocks,
 * but no more than the GPU holds at once. */
static bool count_threads(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    const struct gpu_model *model = spec->gpu;
    const bool has_count = spec_has(spec, PARAM_SM_COUNT);
    int128 thread_blocks = 1;
    if (plan->whole_count > 0)
        thread_blocks = (plan->whole_count - 1) / THREAD_BLOCK_SIZE + 1;
    int128 sm_count = 0, per_sm = 0;
    if (model && (has_count || spec_has(spec, PARAM_THREADS_PER_SM)))
        return fail_key(error, "gpu",
                        "stands in place of sm_count and threads_per_sm; give it alone");
    if (has_count != spec_has(spec, PARAM_THREADS_PER_SM))
        return fail_key(error, has_count ? "threads_per_sm" : "sm_count",
                        "sm_count and threads_per_sm go together");
    if (model || has_count) {
        if (!spec_integer(spec, PARAM_SM_COUNT, model ? model->sm_count : 0, 1, 65536, &sm_count,
                          error) ||
            !spec_integer(spec, PARAM_THREADS_PER_SM, model ? model->threads_per_sm : 0,
                          THREAD_BLOCK_SIZE, 16384, &per_sm, error))
            return false;
        const int128 resident = sm_count * (per_sm / THREAD_BLOCK_SIZE);
        if (thread_blocks > resident)
            thread_blocks = resident;
    } else if (plan->whole_count > SAME_ON_EVERY_GPU) {
        fail_key(error, "gpu",
                 "above %d elements PyTorch's values depend on the GPU; give sm_count "
                 "and threads_per_sm, or one of ",
                 SAME_ON_EVERY_GPU);
        for (model = gpu_models; model->name; model++)
            error_list(error, model->name);
        return false;
    }
    plan->program.framework.threads = (uint32_t)thread_blocks * THREAD_BLOCK_SIZE;
    return true;
}

static bool plan_torch(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    int128 offset = 0;
    double mean = 0, stddev = 0;
    if (plan->whole_count * spec->dtype->size > (uint64_t)2 << 30)
        return fail_key(error, "shape",
                        "torch-cuda goes up to 2 GiB; PyTorch splits larger tensors");
    if (!count_threads(plan, error) ||
        !spec_integer(spec, PARAM_PHILOX_OFFSET, 0, 0, UINT64_MAX, &offset, error))
        return false;
    if (offset % 4 != 0)
        return fail_key(error, "philox_offset", "must be a multiple of 4, as PyTorch's is");
    plan->program.framework.first_block = (uint64_t)offset / 4;
    set_philox_key(&plan->program, spec->seed, 0);
    if (dtype_is_integer(spec->dtype))
        return plan_modulo(plan, &torch_modulo_rule, error);
    if (spec->dist == DIST_UNIFORM) {
        plan_framework_draw(plan, DRAW_TORCH_UNIFORM32, DRAW_TORCH_UNIFORM64);
        return plan_framework_bounds(plan, error);
    }
    plan_framework_draw(plan, DRAW_TORCH_NORMAL32, DRAW_TORCH_NORMAL64);
    return resolve_moments(plan, &mean, &stddev, error);
}

#define LAUNCH (PARAM_BIT(SM_COUNT) | PARAM_BIT(THREADS_PER_SM) | PARAM_BIT(PHILOX_OFFSET))

static const struct dist_info supports[DIST_COUNT] = {
    [DIST_UNIFORM] = {.dtypes = DTYPES_FLOAT_16_TO_64 | DTYPES_INTEGER | DTYPE_BIT(BOOL),
                      .params = BOUNDS | LAUNCH},
    [DIST_NORMAL] = {.dtypes = DTYPES_FLOAT_16_TO_64, .params = MOMENTS | LAUNCH},
};

const struct generator torch_generator = {
    .name = "torch-cuda",
    .has_seed = true,
    .plan = plan_torch,
    .supports = supports,
};
