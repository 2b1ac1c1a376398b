/* Assembles a plan: the generator's program, then the overlay, the quantisation and the slice. */
#include "kernels/core/plan.h"

#include <string.h>

#include "kernels/base/default_env.h"
#include "kernels/core/generator.h"
#include "kernels/generators/patterns/plan.h"
#include "kernels/overlay/plan.h"
#include "kernels/quant/plan.h"

static bool check_support(const struct spec *spec, struct error *error)
{
    const struct generator *generator = spec->generator;
    const struct dist_info *support = &generator->supports[spec->dist];
    const char *dist = dists[spec->dist].name;
    if (!support->dtypes) {
        fail_key(error, "dist", "generator %s has no %s; it has ", generator->name, dist);
        for (int other = 0; other < DIST_COUNT; other++)
            if (generator->supports[other].dtypes)
                error_list(error, dists[other].name);
        return false;
    }
    if (!dtype_in(spec->dtype, support->dtypes)) {
        fail_key(error, "dtype", "%s of generator %s cannot be %s; it can be ", dist,
                 generator->name, spec->dtype->name);
        for (const struct dtype *other = dtypes; other < dtypes + DTYPE_COUNT; other++)
            if (dtype_in(other, support->dtypes))
                error_list(error, other->name);
        return false;
    }
    for (enum param param = 0; param < PARAM_COUNT; param++) {
        if (!spec_has(spec, param) || param_in(param, support->params))
            continue;
        if (params[param].role == ROLE_OVERLAY || params[param].role == ROLE_QUANT) {
            if (generator->has_layers)
                continue;
            return fail_key(error, params[param].key.name, "is for generator philox, not %s",
                            generator->name);
        }
        fail_key(error, params[param].key.name,
                 "is no parameter of dist %s of generator %s, which takes %s", dist,
                 generator->name, support->params ? "" : "none");
        for (enum param other = 0; other < PARAM_COUNT; other++)
            if (param_in(other, support->params))
                error_list(error, params[other].key.name);
        return false;
    }
    if (spec->gpu && !(support->params & PARAM_BIT(SM_COUNT)))
        return fail_key(error, "gpu",
                        "is for generator torch-cuda; to run on a GPU, use device=cuda");
    if (spec->has_seed && !generator->has_seed)
        return fail_key(error, "seed", "generator %s takes none", generator->name);
    if (spec->has_stream && !generator->has_stream)
        return fail_key(error, "stream", "generator %s takes none", generator->name);
    return true;
}

static bool count_elements(struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    bool empty = false, too_large = false;
    uint64_t count = 1;
    for (int axis = spec->rank - 1; axis >= 0; axis--) {
        plan->strides[axis] = plan->row_major_strides[axis] = count;
        if (spec->shape[axis] == 0)
            empty = true;
        if (__builtin_mul_overflow(count, spec->shape[axis], &count))
            too_large = true;
    }
    plan->whole_count = count;
    if (!empty && (too_large || count > INT64_MAX / spec->dtype->size))
        return fail_key(error, "shape", "the whole tensor must be under 2^63 bytes");
    return true;
}

/* With the `stop` of a range, finds the shape or checks it. */
static bool resolve_shape(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (!spec_stop_gives_shape(spec)) {
        if (!spec->has_shape)
            return fail_key(error, "shape", "is required, as in shape=3,4");
        return count_elements(plan, error);
    }
    uint64_t length = 0;
    if (!range_length(spec, &length, error))
        return false;
    spec->params[PARAM_STOP].form = NUMBER_ABSENT;
    if (!spec->has_shape) {
        spec->has_shape = true;
        spec->rank = 1;
        spec->shape[0] = length;
    }
    if (!count_elements(plan, error))
        return false;
    if (plan->whole_count != length)
        return fail_key(error, "shape", "holds %s elements, but start, stop and step give %s",
                        integer_digits(plan->whole_count).text, integer_digits(length).text);
    return true;
}

static bool plan_values(struct plan *plan, struct error *error)
{
    if (!resolve_shape(plan, error) || !plan->spec.generator->plan(plan, error) ||
        !plan_overlay(plan, error))
        return false;
    plan->dtype = plan->spec.dtype;
    plan->whole_rank = plan->spec.rank;
    memcpy(plan->whole_shape, plan->spec.shape, sizeof plan->whole_shape);
    return true;
}

static void fold_run_cost(struct plan *plan)
{
    const struct view *view = &plan->row_major_view;
    const uint64_t run = view->axes[0].stride == 1 ? view->axes[0].extent : 1;
    plan->cost += plan->run_cost / (run * plan->dtype->size);
}

static bool make_plan(struct plan *plan, struct error *error)
{
    const struct generator *generator = plan->spec.generator;
    if (!check_support(&plan->spec, error) || !quant_choose(plan, error) ||
        !plan_values(plan, error) || !plan_quant(plan, error) || !plan_slice(plan, error))
        return false;
    if (plan->quant.is_used)
        quant_set_cost(plan);
    fold_run_cost(plan);
    return !generator->check_view || generator->check_view(plan, error);
}

bool plan_create(struct plan *plan, const struct spec *spec, struct error *error)
{
    *plan = (struct plan){.spec = *spec, .cost = 1};
    if (!spec->generator)
        plan->spec.generator = generators[0];
    if (!spec->dtype)
        plan->spec.dtype = &dtypes[dists[spec->dist].counts ? DTYPE_INT64 : DTYPE_FLOAT32];
    if (spec_has_word(spec, PARAM_QUANT, QUANT_NONE))
        plan->spec.params[PARAM_QUANT].form = NUMBER_ABSENT;
    const struct host_modes host = default_env_enter();
    const bool ok = make_plan(plan, error);
    default_env_leave(&host);
    return ok;
}
