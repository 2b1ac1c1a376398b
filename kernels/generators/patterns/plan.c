#include "kernels/generators/patterns/plan.h"

#include <math.h>
#include <string.h>

#include "kernels/core/planner.h"

#define NO_PARAM PARAM_COUNT

/* range is linear with a single row that holds every element. */
struct ramp {
    enum param offset, row_step, column_step;
    int default_column_step;
    uint64_t last_row, last_column;
};

static bool any_integer(struct spec *spec, enum param param, int fallback, int128 *value,
                        struct error *error)
{
    const int128 limit = (int128)1 << 100;
    return spec_integer(spec, param, fallback, -limit, limit, value, error);
}

/* A length too great to count comes back as UINT64_MAX, here and in real_length. */
static bool integer_length(struct spec *spec, uint64_t *length, struct error *error)
{
    int128 start = 0, step = 0, stop = 0;
    if (!any_integer(spec, PARAM_START, 0, &start, error) ||
        !any_integer(spec, PARAM_STEP, 1, &step, error) ||
        !any_integer(spec, PARAM_STOP, 0, &stop, error))
        return false;
    const int128 distance = step > 0 ? stop - start : start - stop;
    const int128 stride = step > 0 ? step : -step;
    const int128 count = distance > 0 ? (distance - 1) / stride + 1 : 0;
    *length = count > INT64_MAX ? UINT64_MAX : (uint64_t)count;
    return true;
}

static bool real_length(struct spec *spec, uint64_t *length, struct error *error)
{
    double start = 0, step = 0, stop = 0;
    if (!spec_real(spec, PARAM_START, 0, &start, error) ||
        !spec_real(spec, PARAM_STEP, 1, &step, error) ||
        !spec_real(spec, PARAM_STOP, 0, &stop, error))
        return false;
    /* Ends so large that their distance may overflow are halved. */
    double scale = isinf(fabs(start) + fabs(stop)) ? 2 : 1;
    double q = (stop / scale - start / scale) / step * scale;
    /* Decimal fractions are inexact, so 0.6 to 0.9 by 0.1 is a hair over 3 steps. */
    double slack = (fabs(start) / scale + fabs(stop) / scale) / fabs(step) * (scale * 0x1p-51);
    double count = ceil(q);
    if (rint(q) >= 1 && fabs(q - rint(q)) <= fmin(0.25, slack))
        count = rint(q);
    if (count < 1) { /* q may have underflowed, so ask whether start comes before stop */
        const bool has_start = step > 0 ? start < stop : start > stop;
        count = has_start ? 1 : 0;
    }
    *length = count < 0x1p63 ? (uint64_t)count : UINT64_MAX;
    return true;
}

bool range_length(struct spec *spec, uint64_t *length, struct error *error)
{
    if (spec_has(spec, PARAM_STEP) && spec->params[PARAM_STEP].real == 0)
        return fail_key(error, "step", "must not be 0 when stop is given");
    const bool counted = dtype_is_integer(spec->dtype) ? integer_length(spec, length, error)
                                                       : real_length(spec, length, error);
    if (!counted)
        return false;
    if (*length > INT64_MAX / spec->dtype->size)
        return fail_key(error, "stop", "the whole tensor must be under 2^63 bytes");
    return true;
}

static void set_index_bits(struct plan *plan, unsigned column_bits)
{
    plan->program.pattern.column_bits = column_bits;
    plan->program.pattern.complex_bits = plan->spec.dtype->kind == KIND_COMPLEX ? 1 : 0;
}

/* Renumbers the elements so that the last two indices are bit fields, and the rest do not count. */
static void index_by_row_and_column(struct plan *plan, struct ramp *ramp)
{
    const struct spec *spec = &plan->spec;
    int last = spec->rank - 1;
    ramp->last_column = last >= 0 ? spec->shape[last] - 1 : 0;
    ramp->last_row = last >= 1 ? spec->shape[last - 1] - 1 : 0;
    unsigned bits = 0;
    while (bits < 63 && ramp->last_column >> bits)
        bits++;
    set_index_bits(plan, bits);
    for (int axis = 0; axis < last; axis++)
        plan->strides[axis] = axis == last - 1 ? (uint64_t)1 << bits : 0;
}

/* A ramp's extremes lie at its corners, which are numbered by these two bits. */
enum {
    LAST_COLUMN = 1,
    LAST_ROW = 2
};

/* The parameter to name for a value out of range at a corner. */
static const char *corner_key(const struct ramp *ramp, int corner)
{
    if (corner & LAST_COLUMN)
        return params[ramp->column_step].key.name;
    if (corner & LAST_ROW)
        return params[ramp->row_step].key.name;
    return params[ramp->offset].key.name;
}

static int corner_count(const struct plan *plan, const struct ramp *ramp)
{
    if (plan->whole_count == 0)
        return 0;
    return ramp->last_row > 0 ? 4 : 2;
}

/* step x count, or if that is too large to hold, a number that no dtype comes near. */
static int128 travel(int128 step, uint64_t count)
{
    const int128 most = INTEGER_LIMIT / ((int128)count + 1);
    return step > most || step < -most ? INTEGER_LIMIT : step * count;
}

static bool plan_integer_ramp(struct plan *plan, const struct ramp *ramp, struct error *error)
{
    struct spec *spec = &plan->spec;
    int128 offset = 0, row_step = 0, column_step = 0;
    int128 min = dtype_min(spec->dtype), max = dtype_max(spec->dtype);
    if (!any_integer(spec, ramp->offset, 0, &offset, error) ||
        (ramp->row_step != NO_PARAM && !any_integer(spec, ramp->row_step, 0, &row_step, error)) ||
        !any_integer(spec, ramp->column_step, ramp->default_column_step, &column_step, error))
        return false;
    for (int corner = 0; corner < corner_count(plan, ramp); corner++) {
        const int128 value = offset + travel(row_step, corner & LAST_ROW ? ramp->last_row : 0) +
                             travel(column_step, corner & LAST_COLUMN ? ramp->last_column : 0);
        if (value < min || value > max)
            return fail_key(error, corner_key(ramp, corner),
                            "the values leave %s, which runs from %s to %s", spec->dtype->name,
                            integer_digits(min).text, integer_digits(max).text);
    }
    plan_draw(plan, spec->dtype->size == 8 ? DRAW_INTEGER64 : DRAW_INTEGER32);
    plan->program.base = (uint64_t)offset;
    plan->program.pattern.integer_row_step = (uint64_t)row_step;
    plan->program.pattern.integer_column_step = (uint64_t)column_step;
    return true;
}

static bool check_finite(const struct dtype *dtype, double value, const char *key,
                         struct error *error)
{
    if (fabs(dtype_round(dtype_working(dtype), value)) <= dtype->max)
        return true;
    return fail_outside(dtype, key, value, error);
}

static bool plan_real_ramp(struct plan *plan, const struct ramp *ramp, struct error *error)
{
    struct spec *spec = &plan->spec;
    double offset = 0, column_step = 0;
    double row_step = -0.0; /* adding +0 would turn an offset of -0 into +0 */
    if (!spec_real(spec, ramp->offset, 0, &offset, error) ||
        (ramp->row_step != NO_PARAM && !spec_real(spec, ramp->row_step, 0, &row_step, error)) ||
        !spec_real(spec, ramp->column_step, ramp->default_column_step, &column_step, error))
        return false;
    for (int corner = 0; corner < corner_count(plan, ramp); corner++) {
        double start = fma(corner & LAST_ROW ? (double)ramp->last_row : 0, row_step, offset);
        double value =
            fma(corner & LAST_COLUMN ? (double)ramp->last_column : 0, column_step, start);
        if (!check_finite(spec->dtype, value, corner_key(ramp, corner), error))
            return false;
    }
    if (spec->dist == DIST_RANGE && spec->dtype->kind != KIND_COMPLEX)
        plan_real_draw(plan, DRAW_RANGE32, DRAW_RANGE64);
    else
        plan_real_draw(plan, DRAW_LINEAR32, DRAW_LINEAR64);
    plan->program.shift = real_of(offset);
    plan->program.scale = real_of(column_step);
    plan->program.pattern.row_step = row_step;
    plan_within(plan, -spec->dtype->max, spec->dtype->max);
    return true;
}

static bool plan_ramp(struct plan *plan, const struct ramp *ramp, struct error *error)
{
    if (dtype_is_integer(plan->spec.dtype))
        return plan_integer_ramp(plan, ramp, error);
    return plan_real_ramp(plan, ramp, error);
}

bool plan_range(struct plan *plan, struct error *error)
{
    const struct ramp ramp = {
        .offset = PARAM_START,
        .row_step = NO_PARAM,
        .column_step = PARAM_STEP,
        .default_column_step = 1,
        .last_column = plan->whole_count - 1,
    };
    set_index_bits(plan, 63);
    return plan_ramp(plan, &ramp, error);
}

bool plan_linear(struct plan *plan, struct error *error)
{
    struct ramp ramp = {
        .offset = PARAM_OFFSET,
        .row_step = PARAM_DELTA_ROW,
        .column_step = PARAM_DELTA_COLUMN,
    };
    index_by_row_and_column(plan, &ramp);
    return plan_ramp(plan, &ramp, error);
}

bool plan_identity(struct plan *plan, struct error *error)
{
    struct ramp ramp = {0};
    if (plan->spec.rank < 2)
        return fail_key(error, "shape", "identity needs at least 2 axes");
    index_by_row_and_column(plan, &ramp);
    plan_draw(plan, dtype_part(plan->spec.dtype)->size == 8 ? DRAW_IDENTITY64 : DRAW_IDENTITY32);
    plan->program.bits[0] = one_bits(plan->spec.dtype);
    return true;
}

/* The bits of a parameter as an element, or as the real part of one. */
static bool resolve_element(struct spec *spec, enum param param, uint64_t *bits,
                            struct error *error)
{
    const struct dtype *dtype = spec->dtype;
    const char *key = params[param].key.name;
    if (dtype_is_integer(dtype)) {
        int128 integer = 0;
        if (!spec_integer(spec, param, 0, dtype_min(dtype), dtype_max(dtype), &integer, error))
            return false;
        *bits = (uint64_t)integer;
        return true;
    }
    double value = spec_real_or(spec, param, 0);
    if (isinf(value) && !dtype->has_infinity)
        return fail_key(error, key, "%s has no infinity", dtype->name);
    if (isfinite(value) &&
        !(spec_real(spec, param, 0, &value, error) && check_finite(dtype, value, key, error)))
        return false;
    *bits = dtype_encode(dtype, dtype_round(dtype, value));
    return true;
}

bool plan_constant_value(struct plan *plan, struct error *error)
{
    uint64_t bits = 0;
    if (!resolve_element(&plan->spec, PARAM_VALUE, &bits, error))
        return false;
    plan_constant(plan, bits);
    return true;
}

/* Each of the list's numbers takes the parameter's place in turn, to be checked as a constant. */
static bool resolve_list(struct spec *spec, uint64_t bits[MAX_LIST], struct error *error)
{
    struct number *number = &spec->params[PARAM_VALUES];
    for (unsigned k = 0; k < spec->list.count; k++) {
        *number = list_at(&spec->list, k);
        if (number->form == NUMBER_REAL && isfinite(number->real) && fabs(number->real) >= 0x1p64) {
            number->form = NUMBER_INTEGER; /* an integer dtype refuses it for its size */
            number->integer = INTEGER_LIMIT;
        }
        if (spec->list.has_rounded && isfinite(number->real) && fabs(number->real) >= 0x1p53)
            number->form = NUMBER_ROUNDED;
        if (!resolve_element(spec, PARAM_VALUES, &bits[k], error))
            return false;
    }
    *number = (struct number){.form = NUMBER_LIST};
    return true;
}

bool plan_list(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct repeated *list = &plan->program.list;
    static_assert(sizeof list->bytes >= MAX_LIST * 8 + GROUP_BYTES, "the longest list fits");
    const unsigned count = spec->list.count;
    if (!spec_has(spec, PARAM_VALUES) || count == 0)
        return fail_key(error, "values", "is required, as in values=1,2,3");
    uint64_t bits[MAX_LIST] = {0};
    if (!resolve_list(spec, bits, error))
        return false;
    plan_draw(plan, DRAW_LIST);
    list->size = spec->dtype->size < 8 ? spec->dtype->size : 8;
    list->count = count;
    while (list->count * list->size < GROUP_BYTES) /* so that a group wraps at most once */
        list->count += count;
    for (size_t k = 0; k < list->count + GROUP_BYTES / list->size; k++)
        memcpy(list->bytes + k * list->size, &bits[k % count], list->size);
    return true;
}

static bool resolve_end(struct spec *spec, enum param param, double *value, struct error *error)
{
    const char *key = params[param].key.name;
    if (!spec_has(spec, param))
        return fail_key(error, key, "is required: linspace runs from start to stop");
    return spec_real(spec, param, 0, value, error) && check_finite(spec->dtype, *value, key, error);
}

/* `base` is the point of [start, stop] nearest 0, so start - base and stop - base never have the
 * same sign. Both terms of an element then move the same way, and rounding keeps the values
 * monotonic. */
bool plan_linspace(struct plan *plan, struct error *error)
{
    double start = 0, stop = 0;
    if (!resolve_end(&plan->spec, PARAM_START, &start, error) ||
        !resolve_end(&plan->spec, PARAM_STOP, &stop, error))
        return false;
    const double least = start < stop ? start : stop, most = start < stop ? stop : start;
    double base = 0;
    if (least > 0)
        base = least;
    else if (most < 0)
        base = most;
    const double scale = fmax(-least, most) > 0x1p900 ? 0x1p-64 : 1; /* or a product overflows */
    const uint64_t last = plan->whole_count > 1 ? plan->whole_count - 1 : 1;
    plan_real_draw(plan, DRAW_LINSPACE32, DRAW_LINSPACE64);
    plan->program.linspace = (struct spacing){
        .last = last,
        .start = start,
        .stop = stop,
        .least = least,
        .most = most,
        .base = base,
        .from = (start - base) * scale,
        .to = (stop - base) * scale,
        .divisor = (double)last * scale,
    };
    plan_within(plan, -plan->spec.dtype->max, plan->spec.dtype->max);
    return true;
}
