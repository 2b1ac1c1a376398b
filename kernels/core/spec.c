#include "kernels/core/spec.h"

#include <math.h>
#include <string.h>

const struct param_info params[PARAM_COUNT] = {
    [PARAM_LOW] = {.key = {.name = "low",
                           .aliases = "min minval",
                           .help = "lower bound of uniform, truncated_normal and permutation"}},
    [PARAM_HIGH] = {.key = {.name = "high",
                            .aliases = "max maxval",
                            .help = "upper bound; uniform, permutation and zipf stay below it"}},
    [PARAM_MEAN] = {.key = {.name = "mean",
                            .aliases = "mu loc",
                            .help = "mean of a normal or student_t (0)"}},
    [PARAM_STDDEV] = {.key = {.name = "stddev",
                              .aliases = "std sigma",
                              .help = "standard deviation of a normal or student_t (1)"}},
    [PARAM_RATE] = {.key = {.name = "rate",
                            .aliases = "lambda lam",
                            .help = "rate of exponential, poisson and gamma (1)"}},
    [PARAM_P] = {.key = {.name = "p",
                         .aliases = "",
                         .help = "chance of success in bernoulli and binomial (0.5)"}},
    [PARAM_START] = {.key = {.name = "start",
                             .aliases = "",
                             .help = "first value of range (0) or linspace"}},
    [PARAM_STEP] = {.key = {.name = "step", .aliases = "delta", .help = "step of range (1)"}},
    [PARAM_STOP] = {.key = {.name = "stop",
                            .aliases = "limit",
                            .help = "last value of linspace, or the excluded end of range"}},
    [PARAM_OFFSET] = {.key = {.name = "offset",
                              .aliases = "",
                              .help = "first value of linear (0)"}},
    [PARAM_DELTA_ROW] = {.key = {.name = "delta_row",
                                 .aliases = "",
                                 .help = "step of linear from row to row (0)"}},
    [PARAM_DELTA_COLUMN] = {.key = {.name = "delta_column",
                                    .aliases = "",
                                    .help = "step of linear from column to column (0)"}},
    [PARAM_VALUE] = {.key = {.name = "value", .aliases = "", .help = "value of constant (0)"}},
    [PARAM_INT_SCALE] = {.key = {.name = "int_scale",
                                 .aliases = "",
                                 .help = "keep this many bits after the binary point, 0 to 30"}},
    [PARAM_SM_COUNT] = {.key = {.name = "sm_count",
                                .aliases = "",
                                .help = "torch-cuda: the GPU's multiprocessors"},
                        .role = ROLE_GEOMETRY},
    [PARAM_THREADS_PER_SM] = {.key = {.name = "threads_per_sm",
                                      .aliases = "",
                                      .help = "torch-cuda: the threads that each one holds"},
                              .role = ROLE_GEOMETRY},
    [PARAM_PHILOX_OFFSET] = {.key = {.name = "philox_offset",
                                     .aliases = "",
                                     .help = "torch-cuda: the generator's offset (0)"},
                             .role = ROLE_POSITION},
    [PARAM_TRIALS] = {.key = {.name = "trials",
                              .aliases = "",
                              .help = "number of trials of binomial"}},
    [PARAM_ALPHA] = {.key = {.name = "alpha",
                             .aliases = "",
                             .help = "shape of gamma; first shape of beta"}},
    [PARAM_BETA] = {.key = {.name = "beta", .aliases = "", .help = "second shape of beta"}},
    [PARAM_DF] = {.key = {.name = "df",
                          .aliases = "",
                          .help = "degrees of freedom of student_t, above 2"}},
    [PARAM_EXPONENT] = {.key = {.name = "exponent",
                                .aliases = "",
                                .help = "skew of zipf, from 0 (1)"}},
    [PARAM_WEIGHTS] = {.key = {.name = "weights",
                               .aliases = "probs",
                               .help = "up to 256 weights of categorical, as 5,1,1"},
                       .syntax = SYNTAX_LIST},
    [PARAM_DISTINCT] = {.key = {.name = "distinct",
                                .aliases = "",
                                .help = "categorical and zipf: no repeats within a row (false)"},
                        .syntax = SYNTAX_WORD,
                        .words = truth_words},
    [PARAM_VALUES] = {.key = {.name = "values",
                              .aliases = "",
                              .help = "up to 256 numbers that list repeats"},
                      .syntax = SYNTAX_LIST},
    [PARAM_COMPRESS] = {.key = {.name = "compress",
                                .aliases = "",
                                .help = "bits: the ratio by which they compress (1)"}},
    [PARAM_DEDUP] = {.key = {.name = "dedup",
                             .aliases = "",
                             .help = "bits: one block in this many is distinct (1)"}},
    [PARAM_DEDUP_BYTES] = {.key = {.name = "dedup_bytes",
                                   .aliases = "",
                                   .help = "bits: the size of dedup's blocks (4096)"}},
    [PARAM_SPECIALS] = {.key = {.name = "specials",
                                .aliases = "",
                                .help =
                                    "any of nan,inf,-inf,0,-0,subnormal,max,-max to mix in (none)"},
                        .role = ROLE_OVERLAY,
                        .syntax = SYNTAX_WORDS,
                        .words = special_words},
    [PARAM_SPECIAL_RATE] = {.key = {.name = "special_rate",
                                    .aliases = "",
                                    .help = "the share of elements that become specials (0.01)"},
                            .role = ROLE_OVERLAY},
    [PARAM_SPARSITY] = {.key = {.name = "sparsity",
                                .aliases = "",
                                .help = "the share of elements that become 0, or 2:4 (none)"},
                        .role = ROLE_OVERLAY,
                        .words = sparsity_words},
    [PARAM_TRIANGLE] = {.key = {.name = "triangle",
                                .aliases = "",
                                .help = "lower or upper: the rest becomes 0 (none)"},
                        .role = ROLE_OVERLAY,
                        .syntax = SYNTAX_WORD,
                        .words = triangle_words},
    [PARAM_QUANT] = {.key = {.name = "quant",
                             .aliases = "",
                             .help = "mxfp4, mxfp8, nvfp4, fp8, int8, int4 or none (none)"},
                     .role = ROLE_QUANT,
                     .syntax = SYNTAX_WORD,
                     .words = quant_words},
    [PARAM_PART] = {.key = {.name = "part",
                            .aliases = "",
                            .help =
                                "quant: values, scales, dequantized or swizzled_scales (values)"},
                    .role = ROLE_QUANT,
                    .syntax = SYNTAX_WORD,
                    .words = part_words},
    [PARAM_BLOCK] = {.key = {.name = "block",
                             .aliases = "",
                             .help =
                                 "quant fp8, int8 and int4: RxC or row, the elements of one scale"},
                     .role = ROLE_QUANT,
                     .syntax = SYNTAX_EXTENTS,
                     .words = block_words},
    [PARAM_GLOBAL_SCALE] = {.key = {.name = "global_scale",
                                    .aliases = "",
                                    .help = "quant nvfp4: the scale of the scales, or auto (1)"},
                            .role = ROLE_QUANT,
                            .words = global_scale_words},
    [PARAM_SCALE_ROUNDING] =
        {.key = {.name = "scale_rounding",
                 .aliases = "",
                 .help =
                     "quant mxfp4, mxfp8: floor or ceil (floor); fp8: nearest or ceil (nearest)"},
         .role = ROLE_QUANT,
         .syntax = SYNTAX_WORD,
         .words = rounding_words},
    [PARAM_SCALE_DTYPE] = {.key = {.name = "scale_dtype",
                                   .aliases = "",
                                   .help = "quant fp8, int8 and int4: source or float32 (source)"},
                           .role = ROLE_QUANT,
                           .syntax = SYNTAX_WORD,
                           .words = scale_dtype_words},
};

param_set params_with_role(enum param_role role)
{
    param_set set = 0;
    for (enum param param = 0; param < PARAM_COUNT; param++)
        if (params[param].role == role)
            set |= (param_set)1 << param;
    return set;
}

bool spec_float64(struct spec *spec, enum param param, double fallback, double *value,
                  struct error *error)
{
    *value = spec_real_or(spec, param, fallback);
    spec->params[param] = (struct number){.form = NUMBER_REAL, .real = *value};
    if (!isfinite(*value))
        return fail_key(error, params[param].key.name, "must be a finite number, not %g", *value);
    return true;
}

bool spec_real(struct spec *spec, enum param param, double fallback, double *value,
               struct error *error)
{
    const struct dtype *working = dtype_working(spec->dtype);
    const char *key = params[param].key.name;
    if (!spec_float64(spec, param, fallback, value, error))
        return false;
    double rounded = fabs(dtype_round(working, *value));
    if (*value != 0 && (rounded == 0 || rounded > working->max))
        return fail_key(error, key, "%g rounds to %s in %s, in which %s values are computed",
                        *value, rounded == 0 ? "0" : "infinity", working->name, spec->dtype->name);
    return true;
}

bool number_integer(const struct number *number, const char *key, int128 min, int128 max,
                    int128 *value, struct error *error)
{
    *value = number->integer;
    if (number->form == NUMBER_ROUNDED)
        return fail_key(error, key,
                        "%g came as a floating-point number, which loses digits from 2^53 up; "
                        "send it as an integer or a string",
                        number->real);
    if (number->form != NUMBER_INTEGER)
        return fail_key(error, key, "must be a whole number here, not %.15g", number->real);
    if (*value < min || *value > max)
        return fail_key(error, key, "must be from %s to %s here", integer_digits(min).text,
                        integer_digits(max).text);
    return true;
}

bool spec_integer(struct spec *spec, enum param param, int128 fallback, int128 min, int128 max,
                  int128 *value, struct error *error)
{
    struct number *number = &spec->params[param];
    if (!spec_has(spec, param))
        *number =
            (struct number){.form = NUMBER_INTEGER, .real = (double)fallback, .integer = fallback};
    return number_integer(number, params[param].key.name, min, max, value, error);
}

unsigned spec_word(struct spec *spec, enum param param, unsigned fallback)
{
    if (!spec_has(spec, param))
        spec->params[param] = (struct number){.form = NUMBER_WORD, .word = fallback};
    return spec->params[param].word;
}

/* What a list's `bits` are. */
enum {
    LISTED_FLOAT64,
    LISTED_POSITIVE, /* these two are an integer's magnitude */
    LISTED_NEGATIVE
};

void list_append(struct list *list, const struct number *number)
{
    const unsigned at = list->count++;
    const int128 magnitude = number->integer < 0 ? -number->integer : number->integer;
    if (number->form == NUMBER_INTEGER && magnitude <= UINT64_MAX) {
        list->forms[at] = signbit(number->real) ? LISTED_NEGATIVE : LISTED_POSITIVE;
        list->bits[at] = (uint64_t)magnitude;
    } else {
        list->forms[at] = LISTED_FLOAT64;
        memcpy(&list->bits[at], &number->real, sizeof number->real);
    }
}

struct number list_at(const struct list *list, unsigned at)
{
    const uint64_t bits = list->bits[at];
    if (list->forms[at] == LISTED_POSITIVE)
        return (struct number){.form = NUMBER_INTEGER, .real = (double)bits, .integer = bits};
    if (list->forms[at] == LISTED_NEGATIVE)
        return (struct number){
            .form = NUMBER_INTEGER, .real = -(double)bits, .integer = -(int128)bits};
    struct number number = {.form = NUMBER_REAL};
    memcpy(&number.real, &bits, sizeof bits);
    return number;
}
