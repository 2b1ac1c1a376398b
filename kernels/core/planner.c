#include "kernels/core/planner.h"

#define VALUES_OF(id, function, ...) [id] = FIRST(__VA_ARGS__, ),
static const enum values draw_values[DRAW_COUNT] = {DRAWS(VALUES_OF)};

#define BYTES_OF(id, function, values, bytes) [id] = (bytes),
static const unsigned store_bytes[STORE_COUNT] = {[STORE_NONE] = GROUP_BYTES, STORES(BYTES_OF)};

/* The store that leads from each kind of value to a dtype. A field is left out, and so is
 * STORE_NONE, where the values are the dtype's bytes already or no planner asks for them. A complex
 * dtype uses the row of its parts. */
static const struct dtype_stores {
    enum store from_real; /* from its working type */
    enum store from_u32, from_u64, from_u128;
} dtype_stores[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {.from_u32 = STORE_CUT8},
    [DTYPE_INT8] = {.from_real = STORE_ROUND8, .from_u32 = STORE_CUT8},
    [DTYPE_UINT8] = {.from_real = STORE_ROUND8, .from_u32 = STORE_CUT8},
    [DTYPE_E4M3] = {.from_real = STORE_E4M3, .from_u32 = STORE_CUT8},
    [DTYPE_E5M2] = {.from_real = STORE_E5M2, .from_u32 = STORE_CUT8},
    [DTYPE_E4M3FNUZ] = {.from_real = STORE_FNUZ, .from_u32 = STORE_CUT8},
    [DTYPE_E5M2FNUZ] = {.from_real = STORE_FNUZ, .from_u32 = STORE_CUT8},
    [DTYPE_E8M0] = {.from_real = STORE_E8M0, .from_u32 = STORE_CUT8},
    [DTYPE_INT16] = {.from_real = STORE_ROUND16, .from_u32 = STORE_CUT16},
    [DTYPE_UINT16] = {.from_real = STORE_ROUND16, .from_u32 = STORE_CUT16},
    [DTYPE_FLOAT16] = {.from_real = STORE_F16, .from_u32 = STORE_CUT16},
    [DTYPE_BFLOAT16] = {.from_real = STORE_BF16, .from_u32 = STORE_CUT16},
    [DTYPE_INT32] = {.from_real = STORE_ROUND32, .from_u64 = STORE_CUT32},
    [DTYPE_UINT32] = {.from_real = STORE_ROUND32, .from_u64 = STORE_CUT32},
    [DTYPE_FLOAT32] = {.from_real = STORE_F32, .from_u64 = STORE_CUT32},
    [DTYPE_INT64] = {.from_real = STORE_ROUND64, .from_u32 = STORE_WIDEN, .from_u128 = STORE_CUT64},
    [DTYPE_UINT64] = {.from_real = STORE_ROUND64,
                      .from_u32 = STORE_WIDEN,
                      .from_u128 = STORE_CUT64},
    [DTYPE_FLOAT64] = {.from_real = STORE_F64, .from_u32 = STORE_WIDEN},
};

static enum store store_for(enum values values, const struct dtype *part)
{
    const struct dtype_stores *stores = &dtype_stores[dtype_id(part)];
    switch (values) {
    case VALUES_U32:
        return stores->from_u32;
    case VALUES_U64:
        return stores->from_u64;
    case VALUES_U128:
        return stores->from_u128;
    case VALUES_F32:
    case VALUES_F64:
        return stores->from_real;
    default:
        return STORE_NONE;
    }
}

void plan_draw(struct plan *plan, enum draw draw)
{
    struct program *p = &plan->program;
    const struct dtype *dtype = plan->spec.dtype;
    bool is_integer = dtype_is_integer(dtype);
    p->draw = draw;
    p->store = store_for(draw_values[draw], dtype_part(dtype));
    p->element_bytes = dtype->size;
    p->group_bytes = store_bytes[p->store];
    p->group_shift = (unsigned)__builtin_ctz(p->group_bytes / p->element_bytes);
    p->lower = real_of(is_integer ? (double)dtype_min(dtype) : dtype_lowest(dtype));
    p->upper = real_of(is_integer ? (double)dtype_max(dtype) : dtype->max);
    p->is_within_clamps = false;
    p->gain = real_of(1);
    p->mantissa_bits = dtype->mantissa_bits;
    p->min_exponent = dtype->min_exponent;
}

void plan_real_draw(struct plan *plan, enum draw draw32, enum draw draw64)
{
    plan_draw(plan, dtype_working(plan->spec.dtype)->size == 4 ? draw32 : draw64);
}

void plan_within(struct plan *plan, double least, double most)
{
    struct program *p = &plan->program;
    p->is_within_clamps = !p->adjust && least >= p->lower.f64 && most <= p->upper.f64;
    if (p->is_within_clamps && (p->store == STORE_F32 || p->store == STORE_F64))
        p->store = STORE_NONE;
}

void plan_constant(struct plan *plan, uint64_t bits)
{
    unsigned size = plan->spec.dtype->size;
    if (size < 8)
        bits &= ((uint64_t)1 << 8 * size) - 1;
    for (unsigned filled = size; filled < 8; filled *= 2)
        bits |= bits << 8 * filled;
    plan_draw(plan, DRAW_CONSTANT);
    plan->program.bits[0] = bits;
    plan->program.bits[1] = size == 16 ? 0 : bits;
}

uint64_t one_bits(const struct dtype *dtype)
{
    return dtype_is_integer(dtype) ? 1 : dtype_encode(dtype, 1);
}

void set_round_keys(uint32_t keys[20], uint64_t key)
{
    for (size_t round = 0; round < 10; round++) {
        keys[2 * round] = (uint32_t)(key + round * 0x9E3779B9U);
        keys[2 * round + 1] = (uint32_t)((key >> 32) + round * 0xBB67AE85U);
    }
}

void set_philox_key(struct program *program, uint64_t key, uint64_t stream)
{
    set_round_keys(program->keys, key);
    program->stream = stream;
}

bool resolve_integer_bounds(struct spec *spec, int128 *low, int128 *span, struct error *error)
{
    int128 min = dtype_min(spec->dtype), max = dtype_max(spec->dtype), high = 0;
    const char *at_fault = spec_has(spec, PARAM_LOW) ? "low" : "high";
    if (!spec_integer(spec, PARAM_LOW, spec_has(spec, PARAM_HIGH) ? 0 : min, min, max, low,
                      error) ||
        !spec_integer(spec, PARAM_HIGH, max + 1, min + 1, max + 1, &high, error))
        return false;
    *span = high - *low;
    if (*span < 1)
        return fail_key(error, at_fault, "low (%s) must be less than high (%s), which is excluded",
                        integer_digits(*low).text, integer_digits(high).text);
    return true;
}

void set_integer_range(struct program *program, int128 low, int128 span)
{
    program->span = (uint64_t)span;
    if (program->store == STORE_WIDEN)
        program->widen_base = (uint64_t)low;
    else
        program->base = (uint64_t)low;
}

bool resolve_real_bounds(struct spec *spec, double *low, double *high, struct error *error)
{
    const char *at_fault = spec_has(spec, PARAM_LOW) ? "low" : "high";
    if (!spec_real(spec, PARAM_LOW, 0, low, error) || !spec_real(spec, PARAM_HIGH, 1, high, error))
        return false;
    if (*low > *high)
        return fail_key(error, at_fault, "low (%.9g) must not exceed high (%.9g)", *low, *high);
    return true;
}

bool resolve_moments(struct plan *plan, double *mean, double *stddev, struct error *error)
{
    if (!spec_real(&plan->spec, PARAM_MEAN, 0, mean, error) ||
        !spec_real(&plan->spec, PARAM_STDDEV, 1, stddev, error))
        return false;
    if (*stddev < 0)
        return fail_key(error, "stddev", "must not be negative");
    plan->program.scale = real_of(*stddev);
    plan->program.shift = real_of(*mean);
    return true;
}

bool fail_outside(const struct dtype *dtype, const char *key, double value, struct error *error)
{
    return fail_key(error, key, "the value %g is outside %s, which ends at %s%g", value,
                    dtype->name, dtype->is_exponent ? "" : "+/-", dtype->max);
}
