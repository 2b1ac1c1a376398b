/* The generators `curand-*`. They have no draws: cursor.c calls the library. */
#include "kernels/core/planner.h"
#include "kernels/generators/curand/cursor.h"
#include "kernels/generators/curand/library.h"
#include "kernels/generators/generators.h"

#define MAX_POISSON_RATE 400000

static bool plan_curand(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    double mean = 0, stddev = 0, rate = 0;
    plan->program.element_bytes = spec->dtype->size;
    if (spec->dist == DIST_NORMAL || spec->dist == DIST_LOGNORMAL)
        return resolve_moments(plan, &mean, &stddev, error);
    if (spec->dist != DIST_POISSON)
        return true;
    if (!spec_real(spec, PARAM_RATE, 1, &rate, error))
        return false;
    plan->program.scale = real_of(rate);
    if (rate <= 0 || rate > MAX_POISSON_RATE)
        return fail_key(error, "rate", "must be above 0 and at most %d", MAX_POISSON_RATE);
    return true;
}

static bool can_start(const struct plan *plan, uint64_t position, const char *key,
                      struct error *error)
{
    const struct generator *generator = plan->spec.generator;
    if (generator->variant != CURAND_MTGP32 || plan->view.start + position < MTGP32_SEEK_LIMIT)
        return true;
    return fail_key(error, key, "generator %s cannot seek, so a part must start below element 2^26",
                    generator->name);
}

static bool check_view(const struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    const char *name = spec->generator->name;
    const uint64_t per_element = spec->dtype->size / dtype_part(spec->dtype)->size;
    if (spec->column_major)
        return fail_key(error, "order", "generator %s makes only row-major tensors", name);
    if (!plan_is_contiguous(plan))
        return fail_key(error, "slice",
                        "generator %s takes only contiguous slices: whole rows, "
                        "or a part of one",
                        name);
    if (spec->generator->variant == CURAND_SOBOL32 &&
        (plan->view.start + plan->count) * per_element > (uint64_t)1 << 32)
        return fail_key(error, "shape", "generator %s has only 2^32 values", name);
    return can_start(plan, 0, "slice", error);
}

static uint64_t library_version(void)
{
    return (uint64_t)curand.version;
}

static const struct sequence curand_sequence = {
    .prepare = curand_load,
    .can_start = can_start,
    .open = pool_open,
    .fill = pool_fill,
    .close = pool_close,
    .version = library_version,
    .max_states = MAX_CURAND_GENERATORS,
    .limit_name = "max_curand_generators",
};

#define REALS (DTYPE_BIT(FLOAT32) | DTYPE_BIT(FLOAT64) | DTYPES_COMPLEX)
static const struct dist_info supports[DIST_COUNT] = {
    [DIST_BITS] = {.dtypes = DTYPE_BIT(UINT32)},
    [DIST_UNIFORM] = {.dtypes = REALS},
    [DIST_NORMAL] = {.dtypes = REALS, .params = MOMENTS},
    [DIST_LOGNORMAL] = {.dtypes = REALS, .params = MOMENTS},
    [DIST_POISSON] = {.dtypes = DTYPE_BIT(UINT32), .params = PARAM_BIT(RATE)},
};

#define CURAND_GENERATOR(title, type)                                                              \
    {                                                                                              \
        .name = (title), .has_seed = (type) != CURAND_SOBOL32, .variant = (type),                  \
        .seeds_from_bytes = (type) != CURAND_SOBOL32, .depends_on_device = true,                   \
        .sequence = &curand_sequence, .plan = plan_curand, .check_view = check_view,               \
        .supports = supports,                                                                      \
    }

const struct generator curand_xorwow_generator = CURAND_GENERATOR("curand-xorwow", CURAND_XORWOW);
const struct generator curand_philox_generator = CURAND_GENERATOR("curand-philox", CURAND_PHILOX);
const struct generator curand_mrg32k3a_generator =
    CURAND_GENERATOR("curand-mrg32k3a", CURAND_MRG32K3A);
const struct generator curand_mtgp32_generator = CURAND_GENERATOR("curand-mtgp32", CURAND_MTGP32);
const struct generator curand_sobol32_generator =
    CURAND_GENERATOR("curand-sobol32", CURAND_SOBOL32);
