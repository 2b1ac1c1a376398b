#include "tests/support/support.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/generators/generators.h"
#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/spec/xxh3.h"

uint64_t random_below(uint64_t limit)
{
    static _Thread_local uint64_t counter;
    counter++;
    return xxh3_64(&counter, sizeof counter) % limit;
}

void plan_query(struct plan *plan, const char *format, ...)
{
    char query[2048];
    struct request request = {0};
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(query, sizeof query, format, arguments);
    va_end(arguments);
    const bool ok =
        decode_form(&request, text_of(query), &error) && request_plan(&request, plan, &error);
    if (!ok)
        print_error("%s: %s\n", query, error.detail);
    assert_true(ok);
}

#define PICK(...)                                                                                  \
    ((const char *[]){__VA_ARGS__})[random_below(COUNT_OF(((const char *[]){__VA_ARGS__})))]

static const char *integer_bounds(const struct dtype *dtype)
{
    if (dtype->size == 8)
        return PICK("low=3&high=1000", "low=1&high=1e12", "high=9e18", "low=7&high=300000000");
    if (dtype->size == 4)
        return PICK("low=3&high=1000", "low=9&high=2e9", "high=65537");
    return dtype->kind == KIND_BOOL ? "high=2" : PICK("low=3&high=100", "high=1");
}

/* Those that stay within the narrowest dtypes. NULL if the distribution needs no others there. */
static const char *narrow_parameters(enum dist dist, const struct dtype *dtype)
{
    const bool is_unsigned = dtype == &dtypes[DTYPE_E8M0];
    if (!is_unsigned && !dtype->is_pair)
        return NULL;
    switch (dist) {
    case DIST_UNIFORM:
        return PICK("", "low=0.3&high=5");
    case DIST_TRUNCATED_NORMAL:
        return "low=0.4&high=5";
    case DIST_RANGE:
        return "start=0.3&step=1e-5";
    case DIST_LINEAR:
        return "offset=0.3&delta_row=0.003&delta_column=0.001";
    case DIST_CONSTANT:
        return "value=0.7";
    default:
        return NULL;
    }
}

static const char *parameters(const struct generator *generator, enum dist dist,
                              const struct dtype *dtype)
{
    const bool is_integer = dtype_is_integer(dtype), own = generator == &philox_generator;
    const char *narrow = narrow_parameters(dist, dtype);
    if (narrow)
        return narrow;
    switch (dist) {
    case DIST_BITS:
        return own ? PICK("", "", "compress=2.5&dedup=3", "dedup=2&dedup_bytes=1000") : "";
    case DIST_UNIFORM:
        if (is_integer)
            return integer_bounds(dtype);
        return own ? PICK("", "low=-0.3&high=2.3", "low=-4&high=4&int_scale=2", "low=-0.01&high=0")
                   : PICK("", "low=-0.3&high=2.3", "low=1e-6&high=6e4");
    case DIST_NORMAL:
    case DIST_LOGNORMAL:
    case DIST_TRUNCATED_NORMAL:
        if (!generator->supports[dist].params)
            return "";
        if (own && dist == DIST_TRUNCATED_NORMAL)
            return PICK("", "low=5", "high=-2&int_scale=1", "stddev=0.001&low=-1&high=1");
        return own ? PICK("", "mean=3&stddev=100", "stddev=1e38", "stddev=1e-39",
                          "stddev=9&int_scale=1")
                   : PICK("", "mean=-3&stddev=0.3", "stddev=4e4", "stddev=1e-5");
    case DIST_EXPONENTIAL:
        return PICK("", "rate=1e-38", "rate=1e38", "rate=0.01&int_scale=0");
    case DIST_BERNOULLI:
        return PICK("", "p=0.1", "p=1");
    case DIST_RANGE:
        if (!is_integer)
            return "start=-3.3&step=0.001";
        return dtype->size >= 4 ? "start=1e6&step=-7" : "start=5&step=0";
    case DIST_LINEAR:
        if (!is_integer)
            return "offset=0.1&delta_row=0.003&delta_column=-0.001";
        return dtype->size >= 4 ? "offset=1e6&delta_row=-3&delta_column=11" : "offset=9";
    case DIST_CONSTANT:
        return is_integer ? "value=1" : PICK("value=-0.3", "value=nan");
    case DIST_POISSON:
        return dtype->size >= 4 ? PICK("rate=3", "rate=5000") : "rate=3";
    case DIST_BINOMIAL:
        return dtype->size >= 4 ? PICK("trials=9", "trials=1e5&p=0.7") : "trials=100&p=0.9";
    case DIST_GAMMA:
        return PICK("alpha=0.3", "alpha=2&rate=3");
    case DIST_BETA:
        return PICK("alpha=0.4&beta=2", "alpha=3&beta=9");
    case DIST_STUDENT_T:
        return "df=3&mean=1";
    case DIST_PERMUTATION:
        return PICK("high=4e18", "low=9&high=1e18");
    case DIST_CATEGORICAL:
        return "weights=0,0.1,0,0.2,7";
    case DIST_ZIPF:
        return dtype->size == 8 ? PICK("high=4e9", "high=1000&exponent=0.5") : "high=100";
    case DIST_LINSPACE:
        return "start=0.3&stop=5.1";
    case DIST_LIST:
        return is_integer ? "values=1,0,0,1,1" : "values=0.3,2,5";
    case DIST_IDENTITY:
    case DIST_COUNT: /* no default, so that the compiler asks for each new distribution */
        break;
    }
    return "";
}

bool next_kind(unsigned *turn, struct query *query)
{
    for (;; ++*turn) {
        const struct dtype *dtype = &dtypes[*turn % DTYPE_COUNT];
        const enum dist dist = *turn / DTYPE_COUNT % DIST_COUNT;
        const struct generator *generator = generators[*turn / DTYPE_COUNT / DIST_COUNT];
        if (!generator)
            return false;
        if (generator->sequence || !dtype_in(dtype, generator->supports[dist].dtypes))
            continue;
        if (dist == DIST_PERMUTATION && !(dtype_is_integer(dtype) && dtype->size == 8))
            continue; /* long rows would not fit; shaped_kinds has the others */
        const char *more = "";
        if (generator == &torch_generator)
            more = "sm_count=2&threads_per_sm=512&philox_offset=17179869176";
        else if (generator->has_stream)
            more = "stream=-5";
        snprintf(query->text, sizeof query->text,
                 "generator=%s&dist=%s&dtype=%s&seed=%" PRIu64 "&%s&%s", generator->name,
                 dists[dist].name, dtype->name, random_below(UINT64_MAX),
                 parameters(generator, dist, dtype), more);
        ++*turn;
        return true;
    }
}

const char *const shaped_kinds[] = {
    "shape=3,9,13&dist=permutation&dtype=int8",
    "shape=3,9,61&dist=permutation&dtype=bfloat16&low=-30&high=70",
    "shape=3,9,300&dist=permutation&dtype=float32",
    "shape=3,9,8&dist=zipf&high=64&distinct=true&dtype=int32",
    "shape=3,9,40&dist=zipf&high=300&exponent=9&distinct=true&dtype=float16",
    "shape=3,9,5&dist=categorical&weights=1,1e-9,0,3,1e-200,2&distinct=true",
    "shape=3,9,999&dist=bits&dtype=uint8&compress=3&dedup=2&dedup_bytes=1001",
    "shape=3,9,61&dist=normal&specials=nan,-inf,-0,subnormal,max&special_rate=0.3&sparsity=0.4",
    "shape=3,9,64&dtype=float16&sparsity=2:4&triangle=upper",
    "shape=3,40,31&dtype=float64&dist=linear&delta_row=1&delta_column=3&triangle=lower",
    "shape=3,9,61&dtype=e5m2fnuz&specials=nan,-max&special_rate=0.5&sparsity=0.5",
    "shape=3,9,30&dtype=e2m1_x2&dist=bits&sparsity=2:4&specials=max",
    "shape=3,9,30&dtype=e2m1_x2&dist=normal&stddev=3&triangle=lower",
    "shape=3,9,96&dist=normal&quant=mxfp4",
    "shape=3,9,96&dist=lognormal&stddev=30&quant=mxfp4&part=dequantized",
    "shape=3,9,96&dist=normal&dtype=bfloat16&quant=mxfp8",
    "shape=3,9,320&dist=normal&stddev=1e-38&quant=mxfp8&part=scales",
    "shape=3,9,96&dist=normal&dtype=float16&quant=nvfp4&global_scale=100",
    "shape=3,9,96&dist=normal&sparsity=0.97&quant=nvfp4&part=scales",
    "shape=3,9,96&dist=normal&quant=nvfp4&part=dequantized&global_scale=3",
    "shape=3,140,150&dist=normal&quant=fp8",
    "shape=3,70,150&dist=normal&dtype=bfloat16&quant=fp8&block=8x20&part=scales",
    "shape=3,9,61&dist=student_t&df=3&dtype=float16&quant=int8",
    "shape=3,9,61&dist=normal&dtype=bfloat16&quant=int8&block=2x7&part=dequantized",
    "shape=3,9,256&dist=normal&dtype=bfloat16&quant=int4",
    "shape=3,9,96&dist=student_t&df=4&stddev=1e-3&quant=nvfp4&global_scale=auto",
    "shape=3,9,96&dist=lognormal&stddev=30&quant=mxfp4&scale_rounding=ceil",
    "shape=3,9,96&dist=normal&stddev=2e-36&quant=mxfp8&scale_rounding=ceil&part=dequantized",
    "shape=3,9,61&dist=normal&dtype=float16&specials=-0&quant=fp8&block=1x8&scale_rounding=ceil",
    "shape=3,9,61&dist=normal&dtype=bfloat16&quant=int8&block=1x4&scale_dtype=float32&part=scales",
    "shape=3,9,256&dist=normal&dtype=float16&quant=int4&scale_dtype=float32",
    NULL,
};

uint8_t *guarded_alloc(size_t bytes)
{
    uint8_t *memory = malloc(bytes + 2 * GUARD_BYTES + 1);
    assert_non_null(memory);
    return (uint8_t *)memset(memory, JUNK, bytes + 2 * GUARD_BYTES + 1) + GUARD_BYTES + 1;
}

void assert_guards(const uint8_t *memory, size_t bytes)
{
    for (size_t k = 0; k < GUARD_BYTES; k++) {
        assert_int_equal(*(memory - 1 - k), JUNK);
        assert_int_equal(memory[bytes + k], JUNK);
    }
}

void guarded_free(uint8_t *memory, size_t bytes)
{
    assert_guards(memory, bytes);
    free(memory - GUARD_BYTES - 1);
}

void assert_same_bytes(const uint8_t *expected, const uint8_t *found, size_t bytes,
                       const char *what, const struct plan *plan)
{
    struct error error;
    size_t at = 0;
    while (at < bytes && expected[at] == found[at])
        at++;
    if (at < bytes)
        print_error("%s differs at byte %zu of %s\n", what, at,
                    complete_query(&(struct request){0}, plan, &error));
    assert_int_equal(at, bytes);
}

bool fill_on(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
             uint8_t *out, struct error *error)
{
    const size_t size = plan->dtype->size;
    struct tensor *tensor = tensor_open_on(device, plan, error);
    const bool ok = tensor && tensor_read(tensor, first * size, count * size, out, error);
    tensor_close(tensor);
    return ok;
}

int open_engine(void **state)
{
    static struct engine engine;
    struct error error;
    *state = &engine;
    return !engine_open(&engine, &(struct engine_options){.threads = 3, .is_service = true},
                        &error);
}

int close_engine(void **state)
{
    engine_close(*state);
    return 0;
}
