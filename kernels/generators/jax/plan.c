/* The generator `jax`. */
#include "kernels/generators/framework/plan.h"
#include "kernels/core/planner.h"
#include "kernels/generators/generators.h"

static bool plan_jax(struct plan *plan, struct error *error)
{
    struct program *p = &plan->program;
    const struct spec *spec = &plan->spec;
    p->keys[0] = (uint32_t)(spec->seed >> 32);
    p->keys[1] = (uint32_t)spec->seed;
    p->keys[2] = p->keys[0] ^ p->keys[1] ^ 0x1BD11BDA;
    if (spec->dist == DIST_BITS) {
        plan_draw(plan, spec->dtype->size == 8 ? DRAW_JAX_WORDS64 : DRAW_JAX_WORDS32);
        return true;
    }
    if (spec->dist == DIST_UNIFORM) {
        plan_framework_draw(plan, DRAW_JAX_UNIFORM32, DRAW_JAX_UNIFORM64);
        return plan_framework_bounds(plan, error);
    }
    /* A uniform from the value just above -1, to 1. That span rounds to 2. */
    plan_framework_draw(plan, DRAW_JAX_NORMAL32, DRAW_JAX_NORMAL64);
    p->shift = real_of(-dtype_below(spec->dtype, 1));
    p->scale = real_of(2);
    return true;
}

static const struct dist_info supports[DIST_COUNT] = {
    [DIST_BITS] = {.dtypes = DTYPES_UNSIGNED},
    [DIST_UNIFORM] = {.dtypes = DTYPES_FLOAT_16_TO_64, .params = BOUNDS},
    [DIST_NORMAL] = {.dtypes = DTYPES_FLOAT_16_TO_64},
};

const struct generator jax_generator = {
    .name = "jax",
    .has_seed = true,
    .plan = plan_jax,
    .supports = supports,
};
