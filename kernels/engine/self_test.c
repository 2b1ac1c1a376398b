#include "kernels/engine/self_test.h"

#include <inttypes.h>

#include "kernels/generators/generators.h"

/* Each test has ROWS x COLUMNS elements, which fill some tiles and vectors and leave a remainder.
 */
#define ROWS 3
#define COLUMNS 67
#define MAX_BYTES (ROWS * COLUMNS * 8)

#define OF(whose, distribution, type)                                                              \
    .generator = &whose##_generator, .dist = DIST_##distribution, .dtype = DTYPE_##type
#define NUMBER(name, number)                                                                       \
    {                                                                                              \
        .is_given = true, .param = PARAM_##name, .value = (number)                                 \
    }
#define WORD(name, word)                                                                           \
    {                                                                                              \
        .is_given = true, .param = PARAM_##name, .value = (word), .is_word = true                  \
    }
#define LIST(name) NUMBER(name, 0) /* its value is always `listed` */
#define WITH(name, number) .settings = {NUMBER(name, number)}
#define QUANTISED(kind, which)                                                                     \
    .columns = 64, .settings = {WORD(QUANT, QUANT_##kind), WORD(PART, PART_##which)}

static const double listed[] = {3, 0, 1, 0.25, 5, 2, 1e-3};

/* For a new row, take the digest from the error that the scalar code gives for it. */
/* clang-format off */
const struct self_test self_tests[] = {
    /* philox, with every store. */
    {.digest = 0xdaabf2b81c8ee367, OF(philox, BITS, UINT64)},
    {.digest = 0xb7ab904a649f8a1b, OF(philox, UNIFORM, FLOAT32), WITH(HIGH, 1e-38)},
    {.digest = 0x63294e94becc2953, OF(philox, UNIFORM, FLOAT64), WITH(LOW, -3)},
    {.digest = 0xa6ef24db8bd9c7bb, OF(philox, NORMAL, FLOAT32), WITH(MEAN, 0.1)},
    {.digest = 0x0cd9ee793361b6db, OF(philox, TRUNCATED_NORMAL, FLOAT32), WITH(LOW, 2)},
    {.digest = 0x5d58a21675533a4e, OF(philox, TRUNCATED_NORMAL, FLOAT64), WITH(HIGH, -2)},
    {.digest = 0x4824d0e4fd1b486f, OF(philox, NORMAL, FLOAT16), WITH(STDDEV, 1e-4)},
    {.digest = 0xdb5822d7032f54ee, OF(philox, LOGNORMAL, BFLOAT16), WITH(STDDEV, 60)},
    {.digest = 0xc19444a6f387b0af, OF(philox, LOGNORMAL, FLOAT16), WITH(STDDEV, 9)},
    {.digest = 0x48ee847f02f841f0, OF(philox, EXPONENTIAL, E4M3), WITH(RATE, 0.01)},
    {.digest = 0x506462a29e828f30, OF(philox, EXPONENTIAL, FLOAT64), WITH(RATE, 3)},
    {.digest = 0x92a9abcb5796f9ef, OF(philox, NORMAL, E5M2), WITH(INT_SCALE, 3)},
    {.digest = 0xfa0044cd8795e30d, OF(philox, NORMAL, FLOAT64), WITH(INT_SCALE, 3)},
    {.digest = 0xd37319b81902a6ab, OF(philox, NORMAL, INT8), WITH(STDDEV, 100)},
    {.digest = 0x540fd6596b1345d7, OF(philox, EXPONENTIAL, UINT16), WITH(RATE, 1e-4)},
    {.digest = 0x01e8f8c5a2b98c62, OF(philox, NORMAL, INT32), WITH(STDDEV, 1e9)},
    {.digest = 0x641836c1211110d3, OF(philox, LOGNORMAL, INT64), WITH(STDDEV, 40)},
    {.digest = 0x459ba207e26fcb35, OF(philox, BERNOULLI, BOOL), WITH(P, 0.3)},
    {.digest = 0xfc868b0f98cd1718, OF(philox, UNIFORM, INT16), WITH(HIGH, 1000)},
    {.digest = 0xabb7c1c14472beff, OF(philox, UNIFORM, INT32), WITH(HIGH, 1e9)},
    {.digest = 0xea187a5f1911e0ab, OF(philox, UNIFORM, INT64), WITH(HIGH, 1000)},
    {.digest = 0x028b19d41af9739f, OF(philox, UNIFORM, UINT64), WITH(HIGH, 1e15)},
    {.digest = 0x20dacba45b99a3e5, OF(philox, NORMAL, FLOAT32), WITH(MEAN, 0.1), .is_strided = true},
    /* These have CUDA kernels of their own, which must also saturate. */
    {.digest = 0x0cb4ce5fb5d7e217, OF(philox, NORMAL, BFLOAT16), WITH(STDDEV, 1.5e38)},
    {.digest = 0x6b101921760b57a0, OF(philox, NORMAL, FLOAT16), WITH(STDDEV, 5e4)},
    {.digest = 0x90b6c55dfafd506d, OF(philox, NORMAL, E4M3), WITH(STDDEV, 300)},
    {.digest = 0x9f52942a0edd4005, OF(philox, NORMAL, E5M2), WITH(STDDEV, 4e4)},
    {.digest = 0x10334154db710be1, OF(philox, UNIFORM, BFLOAT16), WITH(HIGH, 1e-38)},
    {.digest = 0x56fa58125191b91d, OF(philox, UNIFORM, FLOAT16), WITH(LOW, -1)},
    {.digest = 0xb6f43bcf6b3235c3, OF(philox, UNIFORM, E4M3), WITH(HIGH, 0.05)},
    {.digest = 0x5296f9f17056f4b3, OF(philox, UNIFORM, E5M2), WITH(HIGH, 1e-4)},
    /* Patterns. */
    {.digest = 0xcca66624986e22f8, OF(philox, CONSTANT, FLOAT16), WITH(VALUE, 0.3)},
    {.digest = 0xcbc7260f443c69fb, OF(philox, IDENTITY, FLOAT32), .is_near = true},
    {.digest = 0xb9df7e302afa2d45, OF(philox, IDENTITY, INT64), .is_near = true},
    {.digest = 0x9c163854b4ae7296, OF(philox, RANGE, FLOAT32), WITH(STEP, 0.1)},
    {.digest = 0x1e67c92c12cab188, OF(philox, RANGE, FLOAT64), WITH(STEP, 0.1)},
    {.digest = 0x44b3900566ec71be, OF(philox, RANGE, COMPLEX64), WITH(STEP, 0.1)},
    {.digest = 0x1c1cf003cf2c87e2, OF(philox, LINEAR, FLOAT64), WITH(DELTA_ROW, 0.1)},
    {.digest = 0x9d5af61cc8bcf691, OF(philox, LINEAR, INT32), WITH(DELTA_COLUMN, -3)},
    {.digest = 0x713569b583189f73, OF(philox, RANGE, INT64), WITH(STEP, -3)},
    /* Rejection, indices, lists and storage bits. */
    {.digest = 0x3061b0652b21a1f1, OF(philox, POISSON, INT64), WITH(RATE, 3)},
    {.digest = 0x579585bc5e3edc8c, OF(philox, BINOMIAL, FLOAT32), WITH(TRIALS, 1e4)},
    {.digest = 0x6ea752bdf69d19dd, OF(philox, GAMMA, FLOAT64), WITH(ALPHA, 0.3)},
    {.digest = 0x43284467e7e10f74, OF(philox, BETA, E4M3FNUZ), .settings = {NUMBER(ALPHA, 2), NUMBER(BETA, 3)}},
    {.digest = 0xe137bc762b0de6c7, OF(philox, STUDENT_T, FLOAT32), WITH(DF, 3)},
    {.digest = 0xa9033f34ffb66260, OF(philox, PERMUTATION, INT16)},
    {.digest = 0x0044921fc4431acb, OF(philox, PERMUTATION, FLOAT16), .columns = 13},
    {.digest = 0xdceadd67b3daf972, OF(philox, ZIPF, UINT32), WITH(HIGH, 1e9)},
    {.digest = 0xef4ffe92069fcc26, OF(philox, CATEGORICAL, INT8), .columns = 6, .settings = {LIST(WEIGHTS), WORD(DISTINCT, WORD_TRUE)}},
    {.digest = 0xb3ae46520d5d2a75, OF(philox, LIST, BFLOAT16), .settings = {LIST(VALUES)}},
    {.digest = 0x758cd2a237c294f8, OF(philox, LINSPACE, E8M0), .is_near = true, .settings = {NUMBER(START, 0.1), NUMBER(STOP, 99)}},
    {.digest = 0x48ce0295a654f0e4, OF(philox, LINSPACE, FLOAT64), .settings = {NUMBER(START, 0.1), NUMBER(STOP, 99)}},
    {.digest = 0x5b0539822377560f, OF(philox, BITS, UINT64), .settings = {NUMBER(COMPRESS, 2), NUMBER(DEDUP, 2), NUMBER(DEDUP_BYTES, 512)}},
    {.digest = 0x265ef302b1c5cef8, OF(philox, BITS, UINT64), .settings = {NUMBER(DEDUP, 2), NUMBER(DEDUP_BYTES, 513)}},
    /* The layers. */
    {.digest = 0x36275be3c77a8ddf, OF(philox, NORMAL, FLOAT16), .is_near = true, .settings = {WORD(SPECIALS, 0xff), NUMBER(SPECIAL_RATE, 0.3), WORD(TRIANGLE, TRIANGLE_UPPER)}},
    {.digest = 0xd1d909bbcaefb589, OF(philox, NORMAL, FLOAT64), WITH(SPARSITY, 0.4)},
    {.digest = 0x26d2f1151b6f9a98, OF(philox, NORMAL, E2M1_X2), .columns = 64, .settings = {WORD(SPARSITY, SPARSITY_2_OF_4)}},
    {.digest = 0xd540b1ab8ac6ddde, OF(philox, NORMAL, FLOAT32), QUANTISED(MXFP4, VALUES)},
    {.digest = 0x948d1656a0dfae2f, OF(philox, NORMAL, BFLOAT16), QUANTISED(MXFP8, DEQUANTIZED)},
    {.digest = 0x1f1d187aee00c5b7, OF(philox, NORMAL, FLOAT32), QUANTISED(NVFP4, DEQUANTIZED)},
    {.digest = 0x13e62b011cdf0454, OF(philox, NORMAL, FLOAT16), QUANTISED(INT8, VALUES)},
    {.digest = 0x9e8b90662a01d765, OF(philox, NORMAL, BFLOAT16), QUANTISED(FP8, SCALES), .is_near = true},
    {.digest = 0xc816e7af243e2308, OF(philox, UNIFORM, FLOAT32), .is_near = true, .settings = {WORD(TRIANGLE, TRIANGLE_LOWER)}},
    {.digest = 0x1e1bac450ac19938, OF(philox, UNIFORM, BFLOAT16), .columns = 128, .settings = {WORD(QUANT, QUANT_INT4)}},
    {.digest = 0xa08de7f82d62450f, OF(philox, UNIFORM, FLOAT16), QUANTISED(NVFP4, VALUES)},
    {.digest = 0xf2d3ad12bcb45945, OF(philox, NORMAL, BFLOAT16), .columns = 64, .settings = {WORD(QUANT, QUANT_MXFP8), WORD(SCALE_ROUNDING, ROUNDING_CEIL)}},
    {.digest = 0x359c15b28d603b39, OF(philox, NORMAL, FLOAT32), .columns = 2048, .settings = {WORD(QUANT, QUANT_INT8), WORD(PART, PART_SCALES)}},
    {.digest = 0x604b94dd9c053091, OF(philox, STUDENT_T, BFLOAT16), .settings = {NUMBER(DF, 3), WORD(QUANT, QUANT_FP8), WORD(SCALE_ROUNDING, ROUNDING_CEIL)}},
    /* The frameworks. */
    {.digest = 0x6d18045d66668e6b, OF(tensorflow, UNIFORM, INT32), WITH(HIGH, 1000)},
    {.digest = 0xc532ae44682a7576, OF(tensorflow, UNIFORM, INT64), WITH(HIGH, 1e15)},
    {.digest = 0xce0739b6e5400666, OF(tensorflow, UNIFORM, FLOAT16), WITH(LOW, -1)},
    {.digest = 0x426214ae7b21cf2b, OF(tensorflow, UNIFORM, FLOAT64), WITH(LOW, -0.3)},
    {.digest = 0x20cdfbfe78b361a5, OF(tensorflow, NORMAL, FLOAT32), WITH(MEAN, 0.1)},
    {.digest = 0x197b1ccdab1859bd, OF(tensorflow, NORMAL, FLOAT64), WITH(MEAN, 0.1)},
    {.digest = 0x050261419ae0f786, OF(tensorflow, TRUNCATED_NORMAL, FLOAT32)},
    {.digest = 0x0d77262afd41524e, OF(tensorflow, TRUNCATED_NORMAL, FLOAT64)},
    {.digest = 0xbaad700d40c5a088, OF(torch, UNIFORM, INT32), WITH(HIGH, 1000)},
    {.digest = 0xc11eed2b9098eb7e, OF(torch, UNIFORM, INT64), WITH(HIGH, 1e15)},
    {.digest = 0x835bf3f06de2f8c0, OF(torch, UNIFORM, BFLOAT16), WITH(LOW, -1)},
    {.digest = 0xd5b386bbbd770c0b, OF(torch, UNIFORM, FLOAT64), WITH(LOW, -0.3)},
    {.digest = 0x2ca042882d037674, OF(torch, NORMAL, FLOAT32), WITH(MEAN, 0.1)},
    {.digest = 0xa28e8c95f2b6c3de, OF(torch, NORMAL, FLOAT64), WITH(MEAN, 0.1)},
    {.digest = 0x6e471449d4047a55, OF(jax, BITS, UINT32)},
    {.digest = 0xb97c179a5c72b600, OF(jax, BITS, UINT64)},
    {.digest = 0xa38ea6e013c9a021, OF(jax, UNIFORM, FLOAT32), WITH(LOW, -0.3)},
    {.digest = 0x768626bde3ccaa14, OF(jax, UNIFORM, FLOAT64), WITH(LOW, -0.3)},
    {.digest = 0xeed37952a7b59107, OF(jax, NORMAL, FLOAT32)},
    {.digest = 0x0b3319fed692eda3, OF(jax, NORMAL, FLOAT64)},
};
/* clang-format on */
const size_t self_test_count = COUNT_OF(self_tests);

static void apply(const struct setting *setting, struct spec *spec)
{
    struct number *number = &spec->params[setting->param];
    const enum param_syntax syntax = params[setting->param].syntax;
    if (syntax == SYNTAX_LIST) {
        number->form = NUMBER_LIST;
        for (size_t k = 0; k < COUNT_OF(listed); k++)
            list_append(&spec->list, &(struct number){.form = NUMBER_REAL, .real = listed[k]});
    } else if (syntax == SYNTAX_WORDS) {
        *number = (struct number){.form = NUMBER_WORDS, .words = (unsigned)setting->value};
    } else if (setting->is_word) {
        *number = (struct number){.form = NUMBER_WORD, .word = (unsigned)setting->value};
    } else {
        *number = (struct number){
            .form = NUMBER_INTEGER, /* real parameters look only at `real` */
            .real = setting->value,
            .integer = (int128)setting->value,
        };
    }
}

bool self_test_plan(const struct self_test *test, struct plan *plan, struct error *error)
{
    struct spec spec = {
        .has_shape = true,
        .rank = 2,
        .shape = {ROWS, test->columns ? test->columns : COLUMNS},
        .generator = test->generator,
        .dist = test->dist,
        .dtype = &dtypes[test->dtype],
        .seed = 0x0123456789abcdef,
    };
    /* Far in, so that every bit of the counter counts. */
    if (test->generator == &philox_generator && !test->is_near) {
        const int64_t start = (int64_t)1 << 36, step = test->is_strided ? 1000003 : 1;
        spec.stream = 0xfedcba9876543210;
        spec.shape[0] = (uint64_t)1 << 40;
        spec.slices[spec.slice_count++] = (struct slice){
            .has_start = true,
            .has_stop = true,
            .start = start,
            .stop = start + ROWS * step,
            .step = step,
        };
    }
    for (size_t k = 0; k < COUNT_OF(test->settings) && test->settings[k].is_given; k++)
        apply(&test->settings[k], &spec);
    return plan_create(plan, &spec, error);
}

/* FNV-1a, over words. A single wrong word always changes it. */
static uint64_t digest_of(const uint64_t *words, size_t count)
{
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t k = 0; k < count; k++) {
        digest = (digest ^ words[k]) * 0x100000001b3;
        digest ^= digest >> 32; /* or two wrong signs would cancel */
    }
    return digest;
}

static bool run_test(struct device *device, const struct self_test *test, struct error *error)
{
    struct plan plan;
    uint64_t words[MAX_BYTES / 8] = {0};
    if (!self_test_plan(test, &plan, error) ||
        !device->backend->fill(device, &plan, 0, plan.count, (uint8_t *)words, error))
        return false;
    const uint64_t digest = digest_of(words, COUNT_OF(words));
    if (digest == test->digest)
        return true;
    return fail(error, STATUS_UNAVAILABLE,
                "%s (%s) disagrees with the stored digest of %s %s %s: it gives 0x%016" PRIx64,
                device->name, device->model, plan.spec.generator->name, plan.spec.dtype->name,
                dists[test->dist].name, digest);
}

bool device_self_test(struct device *device, struct error *error)
{
    for (size_t k = 0; k < self_test_count; k++)
        if (!run_test(device, &self_tests[k], error))
            return false;
    return true;
}
