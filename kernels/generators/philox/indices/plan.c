#include "kernels/generators/philox/plan.h"

#include <math.h>

#include "kernels/core/planner.h"

#define MAX_SPAN ((int128)1 << 62)
#define MAX_ZIPF_HIGH ((int128)1 << 32)
static_assert(MAX_LIST <= ALIAS_SLOTS, "each weight has a slot");

/* What each step costs, in bytes of a plain normal. */
enum {
    SWAP_WORK = 2,
    PASS_WORK = 4,
    DRAW_WORK = 16,
    TAIL_WORK = 24,
    PICK_WORK = 80,   /* in a distinct row, repeats included */
    RUNNER_WORK = 40, /* each choice in a race */
    FINISH_WORK = 50  /* each pick of a race, with the repeats before it */
};

/* The dtype holds every integer from least_integer to greatest_integer. */
static int128 greatest_integer(const struct dtype *dtype)
{
    return dtype_is_integer(dtype) ? dtype_max(dtype) : (int128)2 << dtype->mantissa_bits;
}

static int128 least_integer(const struct dtype *dtype)
{
    return dtype_is_integer(dtype) ? dtype_min(dtype) : -greatest_integer(dtype);
}

static bool check_held(const struct dtype *dtype, int128 value, const char *key,
                       struct error *error)
{
    if (value >= least_integer(dtype) && value <= greatest_integer(dtype))
        return true;
    return fail_key(
        error, key, "the values reach %s, but %s holds every whole number only from %s to %s",
        integer_digits(value).text, dtype->name, integer_digits(least_integer(dtype)).text,
        integer_digits(greatest_integer(dtype)).text);
}

static enum integer_form integer_form_of(const struct dtype *dtype)
{
    switch (dtype_id(dtype)) {
    case DTYPE_INT8:
    case DTYPE_UINT8:
        return INTEGER_AS_INT8;
    case DTYPE_INT16:
    case DTYPE_UINT16:
        return INTEGER_AS_INT16;
    case DTYPE_INT32:
    case DTYPE_UINT32:
        return INTEGER_AS_INT32;
    case DTYPE_FLOAT16:
        return INTEGER_AS_FLOAT16;
    case DTYPE_BFLOAT16:
        return INTEGER_AS_BFLOAT16;
    case DTYPE_FLOAT32:
        return INTEGER_AS_FLOAT32;
    case DTYPE_FLOAT64:
        return INTEGER_AS_FLOAT64;
    default:
        return INTEGER_AS_INT64;
    }
}

static uint64_t row_length(const struct spec *spec)
{
    return spec->rank > 0 ? spec->shape[spec->rank - 1] : 1;
}

/* `work` is the cost of one element. */
static void plan_integers(struct plan *plan, enum draw draw, uint64_t work)
{
    struct indices *indices = &plan->program.indices;
    plan_draw(plan, draw);
    indices->form = integer_form_of(plan->spec.dtype);
    indices->row_length = plan->whole_count > 0 ? row_length(&plan->spec) : 1;
    indices->row_inverse = UINT64_MAX / indices->row_length;
    plan->cost = 1 + work / plan->spec.dtype->size;
}

static unsigned bit_length(uint64_t x)
{
    return x == 0 ? 0 : 64 - (unsigned)__builtin_clzll(x);
}

/* Two values in one line or file keep their distance through a pass with a chance of 1 / (the
 * grid's shorter side). The number of passes brings this chance down to 2^-36. On the largest grids
 * a 32-bit hash gives uneven shifts, so those grids get more passes. */
static struct shuffle shuffle_of(uint64_t span)
{
    if (span <= MAX_SWAPPED_SPAN)
        return (struct shuffle){.width_bits = bit_length(span), .rest = (uint32_t)span};
    const unsigned width_bits = bit_length(span - 1) / 2;
    const uint64_t width = (uint64_t)1 << width_bits, full_lines = span / width;
    const unsigned side_bits = bit_length(min_u64(width, full_lines)) - 1;
    unsigned passes = (36 + side_bits - 1) / side_bits;
    if (width_bits > 23)
        passes = 16;
    else if (passes < 4)
        passes = 4;
    return (struct shuffle){
        .width_bits = width_bits,
        .passes = passes,
        .full_lines = (uint32_t)full_lines,
        .rest = (uint32_t)(span % width),
    };
}

bool plan_permutation(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    const int128 length = row_length(spec), limit = INTEGER_LIMIT;
    const char *top_key = spec_has(spec, PARAM_HIGH) ? "high" : "shape";
    int128 low = 0, high = 0;
    if (!spec_integer(spec, PARAM_LOW, 0, least_integer(spec->dtype), greatest_integer(spec->dtype),
                      &low, error) ||
        !spec_integer(spec, PARAM_HIGH, low + length, -limit, limit, &high, error))
        return false;
    const int128 span = high - low;
    if (span < 0)
        return fail_key(error, "high", "low (%s) must be less than high (%s), which is excluded",
                        integer_digits(low).text, integer_digits(high).text);
    if (span < length)
        return fail_key(error, "high", "a row of %s needs as many values, but low to high has %s",
                        integer_digits(length).text, integer_digits(span).text);
    if (span > MAX_SPAN)
        return fail_key(error, top_key, "a permutation is of at most 2^62 values");
    if (span > 0 && !check_held(spec->dtype, high - 1, top_key, error))
        return false;
    const struct shuffle shuffle = shuffle_of((uint64_t)span);
    const uint64_t work =
        shuffle.passes > 0 ? PASS_WORK * shuffle.passes : SWAP_WORK * shuffle.rest;
    plan_integers(plan, DRAW_PERMUTATION, DRAW_WORK + work);
    plan->program.indices.shuffle = shuffle;
    plan->program.base = (uint64_t)low;
    return true;
}

static bool is_distinct(struct spec *spec)
{
    return spec_word(spec, PARAM_DISTINCT, WORD_FALSE) == WORD_TRUE;
}

/* The program has its alias table already. `possible` of the `choices` have a weight above 0. */
static bool plan_weighted(struct plan *plan, const double weights[ALIAS_SLOTS], uint64_t choices,
                          uint64_t possible, struct error *error)
{
    struct weighted *table = &plan->program.indices.weighted;
    const uint64_t tail_work = table->has_tail ? TAIL_WORK : 0;
    if (!is_distinct(&plan->spec)) {
        plan_integers(plan, DRAW_WEIGHTED, DRAW_WORK + tail_work);
        return true;
    }
    if (choices > MAX_DISTINCT_CHOICES)
        return fail_key(error, "high",
                        "distinct=true draws from at most %d choices; dist=permutation draws "
                        "evenly from any number",
                        MAX_DISTINCT_CHOICES);
    const uint64_t length = row_length(&plan->spec);
    if (length > possible)
        return fail_key(error, "distinct",
                        "a row of %s needs as many choices with a weight above 0, but there are %s",
                        integer_digits(length).text, integer_digits(possible).text);
    table->choices = (unsigned)choices;
    const double race_work = (double)(choices * RUNNER_WORK + length * FINISH_WORK);
    const uint64_t row_work = (length + 2) * (PICK_WORK + tail_work) +
                              (uint64_t)(chance_of_race(table, weights, length) * race_work);
    plan_integers(plan, DRAW_DISTINCT, length > 0 ? row_work / length : 0);
    plan->run_cost = row_work;
    return true;
}

bool plan_categorical(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (!spec_has(spec, PARAM_WEIGHTS))
        return fail_key(error, "weights", "is required, as in weights=1,2,7");
    double weights[ALIAS_SLOTS] = {0};
    unsigned possible = 0, choices = 0;
    for (unsigned k = 0; k < spec->list.count; k++) {
        weights[k] = list_at(&spec->list, k).real;
        if (!isfinite(weights[k]) || weights[k] < 0)
            return fail_key(error, "weights",
                            "must be finite and not negative, but weight %u is %g", k, weights[k]);
        if (weights[k] > 0) {
            possible++;
            choices = k + 1;
        }
    }
    if (possible == 0)
        return fail_key(error, "weights", "at least one must be above 0");
    if (!check_held(spec->dtype, choices - 1, "weights", error))
        return false;
    set_categorical(&plan->program.indices.weighted, weights, is_distinct(spec));
    return plan_weighted(plan, weights, choices, possible, error);
}

bool plan_zipf(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (!spec_has(spec, PARAM_HIGH))
        return fail_key(error, "high", "is required: zipf gives values from 0 to high - 1");
    int128 high = 0;
    if (!spec_integer(spec, PARAM_HIGH, 0, 1, MAX_ZIPF_HIGH, &high, error) ||
        !check_held(spec->dtype, high - 1, "high", error))
        return false;
    double exponent = 0;
    if (!spec_float64(spec, PARAM_EXPONENT, 1, &exponent, error))
        return false;
    if (exponent < 0)
        return fail_key(error, "exponent", "must be finite and not negative, not %g", exponent);
    exponent += 0.0; /* -0 is 0 */
    spec->params[PARAM_EXPONENT].real = exponent;
    double weights[ALIAS_SLOTS];
    set_zipf(&plan->program.indices.weighted, (uint64_t)high, exponent, weights);
    return plan_weighted(plan, weights, (uint64_t)high, (uint64_t)high, error);
}
