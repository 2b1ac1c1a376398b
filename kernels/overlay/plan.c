#include "kernels/overlay/plan.h"

#include <inttypes.h>
#include <math.h>

#include "kernels/core/planner.h"

#define DEFAULT_SPECIAL_RATE 0.01

/* XXH3-64 of each key's name, as for the distributions. */
static const uint64_t specials_tag = 0xb25b5690a630550e;
static const uint64_t sparsity_tag = 0xd41e2188d078e01;

static_assert(SPECIAL_COUNT <= MAX_RATES, "each special has a rate");

/* The dtype of the numbers that the overlay changes. Float4 numbers are float32 until packed. */
static const struct dtype *dtype_of_numbers(const struct plan *plan)
{
    return plan->quant.packs_float4 ? &dtypes[DTYPE_E2M1_X2] : plan->spec.dtype;
}

/* How many numbers a row has. */
static uint64_t row_length(const struct spec *spec)
{
    const uint64_t extent = spec->shape[spec->rank - 1];
    return spec->dtype->is_pair ? 2 * extent : extent;
}

static bool resolve_rate(struct spec *spec, enum param param, double fallback, double *rate,
                         struct error *error)
{
    *rate = spec_real_or(spec, param, fallback) + 0.0; /* -0 becomes +0 */
    if (!(*rate >= 0 && *rate <= 1))
        return fail_key(error, params[param].key.name,
                        "must be a share from 0 to 1 (0.25 for 25%%), not %g", *rate);
    spec->params[param] = (struct number){.form = NUMBER_REAL, .real = *rate};
    return true;
}

/* Divides the rate evenly among `count` marks. */
static struct rates divide_rate(double rate, unsigned count)
{
    const uint64_t total = (uint64_t)rint(rate * 0x1p31);
    struct rates rates = {.count = total > 0 ? count : 0};
    for (unsigned k = 0; k < count; k++)
        rates.limits[k] = (uint32_t)(total * (k + 1) / count);
    return rates;
}

static double value_of(enum special special, const struct dtype *dtype)
{
    const double values[SPECIAL_COUNT] = {
        [SPECIAL_NAN] = NAN,
        [SPECIAL_INF] = INFINITY,
        [SPECIAL_MINUS_INF] = -INFINITY,
        [SPECIAL_ZERO] = 0.0,
        [SPECIAL_MINUS_ZERO] = -0.0,
        [SPECIAL_SUBNORMAL] = ldexp(1, dtype->min_exponent - dtype->mantissa_bits),
        [SPECIAL_MAX] = dtype->max,
        [SPECIAL_MINUS_MAX] = -dtype->max,
    };
    return values[special];
}

static bool has_special(const struct dtype *dtype, enum special special)
{
    if (special == SPECIAL_SUBNORMAL && dtype->is_exponent)
        return false;
    return dtype_holds(dtype, value_of(special, dtype));
}

static bool fail_lacking(const struct dtype *dtype, enum special special, struct error *error)
{
    fail_key(error, "specials", "%s has no %s; it has ", dtype->name, special_words[special].name);
    for (enum special other = 0; other < SPECIAL_COUNT; other++)
        if (has_special(dtype, other))
            error_list(error, special_words[other].name);
    return false;
}

static bool plan_specials(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct overlay *overlay = &plan->overlay;
    const struct dtype *dtype = dtype_of_numbers(plan);
    if (!spec_has(spec, PARAM_SPECIALS)) {
        if (spec_has(spec, PARAM_SPECIAL_RATE))
            return fail_key(error, "special_rate", "needs specials, as in specials=nan,inf");
        return true;
    }
    if (dtype->kind != KIND_FLOAT)
        return fail_key(error, "specials", "is for real floating dtypes, not %s", dtype->name);
    double rate = 0;
    if (!resolve_rate(spec, PARAM_SPECIAL_RATE, DEFAULT_SPECIAL_RATE, &rate, error))
        return false;

    const unsigned listed = spec->params[PARAM_SPECIALS].words;
    unsigned mark = (unsigned)__builtin_popcount(listed); /* the least draws get the highest */
    overlay->specials = divide_rate(rate, mark);
    for (enum special special = 0; special < SPECIAL_COUNT; special++) {
        if (!(listed & 1U << special))
            continue;
        if (!has_special(dtype, special))
            return fail_lacking(dtype, special, error);
        overlay->special_bits[--mark] = dtype_encode(spec->dtype, value_of(special, dtype));
    }
    set_round_keys(overlay->special_keys, spec->seed ^ specials_tag);
    return true;
}

static bool check_zeroable(const struct plan *plan, const char *key, struct error *error)
{
    const struct dtype *dtype = plan->spec.dtype;
    if (dtype->kind == KIND_COMPLEX)
        return fail_key(error, key, "is for real dtypes, not %s", dtype->name);
    if (dtype->is_exponent)
        return fail_key(error, key, "makes zeros, and %s has no 0", dtype->name);
    return true;
}

static bool check_rows_of_fours(const struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (spec->rank == 0)
        return fail_key(error, "sparsity", "2:4 needs at least 1 axis");
    const uint64_t length = row_length(spec);
    if (length % 4 == 0)
        return true;
    if (dtype_of_numbers(plan)->is_pair)
        return fail_key(error, "sparsity",
                        "2:4 of float4_e2m1fn_x2 needs an even last extent, not %" PRIu64,
                        length / 2);
    return fail_key(error, "sparsity",
                    "2:4 needs a last extent that is a multiple of 4, not %" PRIu64, length);
}

static bool plan_sparsity(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct overlay *overlay = &plan->overlay;
    set_round_keys(overlay->sparsity_keys, spec->seed ^ sparsity_tag);
    if (spec_has_word(spec, PARAM_SPARSITY, SPARSITY_2_OF_4)) {
        overlay->is_2_of_4 = true;
        return check_zeroable(plan, "sparsity", error) && check_rows_of_fours(plan, error);
    }
    double rate = 0;
    if (!resolve_rate(spec, PARAM_SPARSITY, 0, &rate, error))
        return false;
    if (rate == 0) {
        spec->params[PARAM_SPARSITY].form = NUMBER_ABSENT;
        return true;
    }
    overlay->sparsity = divide_rate(rate, 1);
    return check_zeroable(plan, "sparsity", error);
}

static bool plan_triangle(struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (!spec_has(spec, PARAM_TRIANGLE))
        return true;
    if (spec->rank < 2)
        return fail_key(error, "triangle", "needs at least 2 axes, and the shape has %d",
                        spec->rank);
    plan->overlay.triangle = (struct triangle_shape){
        .is_used = true,
        .keeps_lower = spec_has_word(spec, PARAM_TRIANGLE, TRIANGLE_LOWER),
        .rows = spec->shape[spec->rank - 2],
        .columns = row_length(spec),
    };
    return check_zeroable(plan, "triangle", error);
}

bool plan_overlay(struct plan *plan, struct error *error)
{
    struct overlay *overlay = &plan->overlay;
    if (!plan_specials(plan, error) || !plan_sparsity(plan, error) || !plan_triangle(plan, error))
        return false;
    const bool has_specials = overlay->specials.count > 0;
    const bool has_sparsity_rate = overlay->sparsity.count > 0;
    overlay->is_used = has_specials || is_sparse(overlay) || overlay->triangle.is_used;
    overlay->is_of_pairs = plan->spec.dtype->is_pair;
    overlay->stream = plan->spec.stream;
    /* Each rate draws a word for each element, which is about half the work of a normal. */
    plan->cost += (uint64_t)(has_specials + has_sparsity_rate) * 2 / plan->spec.dtype->size;
    return true;
}
