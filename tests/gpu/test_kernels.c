/* Usage: test_kernels [--small]
 * Every generator of our own, distribution and dtype on each GPU, byte for byte against the CPU.
 * --small is for compute-sanitizer and the stand-in runtime. Exits with 77, a skip, without a GPU.
 */
#include <inttypes.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/gpu.h"
#include "kernels/engine/compare.h"
#include "kernels/engine/strided.h"
#include "tests/support/support.h"

#define EXIT_SKIP 77
#define LARGE_ARRAY_ELEMENTS 45000 /* more than the stand-in has threads */

static bool small;

static void compare(struct engine *engine, const struct plan *plan)
{
    struct error error;
    uint8_t *expected = guarded_alloc(plan->bytes), *found = guarded_alloc(plan->bytes);
    assert_true(fill_on(engine->devices[0], plan, 0, plan->count, expected, &error));
    for (size_t k = 1; k < (small ? 2 : engine->device_count); k++) {
        const bool filled = fill_on(engine->devices[k], plan, 0, plan->count, found, &error);
        assert_string_equal(filled ? "" : error.detail, "");
        assert_same_bytes(expected, found, plan->bytes, engine->devices[k]->name, plan);
    }
    guarded_free(expected, plan->bytes);
    guarded_free(found, plan->bytes);
}

static void every_kind_in_every_layout(void **state)
{
    static const char *const layouts[] = {"order=C", "slice=1:", "slice=:,3:9,1::3", "order=F"};
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        for (size_t k = 0; k < COUNT_OF(layouts); k++) {
            plan_query(&plan, "shape=3,%d,61&%s&%s", small ? 9 : 301, layouts[k], kind.text);
            compare(*state, &plan);
        }
    }
    for (const char *const *spec = shaped_kinds; *spec; spec++) {
        for (size_t k = 0; k < COUNT_OF(layouts); k++) {
            plan_query(&plan, "%s&%s", *spec, layouts[k]);
            compare(*state, &plan);
        }
    }
    plan_query(&plan, "shape=%d,224&dist=normal&quant=mxfp4&part=swizzled_scales",
               small ? 130 : 99999);
    compare(*state, &plan);
}

#define ANY_OF(texts) (texts)[random_below(COUNT_OF(texts))]

static const char *const parts[] = {"values", "dequantized", "scales"};

static bool can_be_quantised(const struct plan *plan, const char *query)
{
    const enum dtype_id dtype = dtype_id(plan->dtype);
    return plan->spec.generator->has_layers && plan->spec.dist != DIST_BITS &&
           !strstr(query, "nan") && !plan->quant.is_used &&
           (dtype == DTYPE_FLOAT32 || dtype == DTYPE_BFLOAT16 || dtype == DTYPE_FLOAT16);
}

static void quantise(struct engine *engine, const char *source)
{
    static const char *const blocks[] = {"row", "2x16", "128x128", "5x7"};
    struct plan plan;
    plan_query(&plan, "%s", source);
    if (!can_be_quantised(&plan, source))
        return;
    for (size_t k = 0; k < COUNT_OF(parts); k++) {
        plan_query(&plan, "%s&quant=fp8&block=%s&part=%s", source, ANY_OF(blocks), parts[k]);
        compare(engine, &plan);
    }
}

/* One kernel has a case for each draw that can be a source. */
static void every_kind_quantised(void **state)
{
    static const char *const overlays[] = {"", "sparsity=0.3&triangle=upper",
                                           "specials=-0,subnormal,max&special_rate=0.05"};
    struct query kind;
    char source[2 * sizeof kind];
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        struct plan plan;
        plan_query(&plan, "shape=3,9,61&%s", kind.text);
        if (!can_be_quantised(&plan, kind.text))
            continue;
        snprintf(source, sizeof source, "shape=3,9,%d&%s&%s", random_below(2) ? 61 : 80, kind.text,
                 ANY_OF(overlays));
        quantise(*state, source);
    }
    for (const char *const *spec = shaped_kinds; *spec; spec++)
        quantise(*state, *spec);
}

/* Whole runs are encoded by code of the GPU's own. The sources reach ties, zeros of either sign,
 * subnormals, and both ways to divide. The long rows give a thread several strips. */
static void every_scheme_in_whole_runs(void **state)
{
    static const char *const types[] = {"float32", "bfloat16", "float16"};
    static const char *const schemes[] = {
        "mxfp4",
        "mxfp4&scale_rounding=ceil",
        "mxfp8",
        "mxfp8&scale_rounding=ceil",
        "nvfp4&global_scale=1",
        "nvfp4&global_scale=1e-30",
        "nvfp4&global_scale=3e37",
        "fp8",
        "fp8&scale_rounding=ceil",
        "fp8&scale_dtype=float32&block=3x48",
        "int8",
        "int8&scale_dtype=float32",
        "int4",
        "int4&block=2x16",
    };
    static const char *const sources[] = {
        "dist=normal",
        "dist=normal&stddev=1e-7",
        "dist=normal&stddev=1e-39",
        "dist=normal&stddev=1e36",
        "dist=normal&stddev=3&int_scale=2",
        "dist=normal&stddev=0&mean=-0.0",
        "dist=lognormal&stddev=30",
        "low=-1e-45&high=1",
        "low=-6e4&high=6e4",
    };
    struct plan plan;
    for (size_t scheme = 0; scheme < COUNT_OF(schemes); scheme++) {
        for (size_t source = 0; source < COUNT_OF(sources); source++) {
            for (size_t k = 0; k < COUNT_OF(types) * COUNT_OF(parts); k++) {
                plan_query(&plan, "shape=%d,256&seed=%zu&%s&dtype=%s&quant=%s&part=%s",
                           small ? 2 : 1000, k, sources[source], types[k / COUNT_OF(parts)],
                           schemes[scheme], parts[k % COUNT_OF(parts)]);
                compare(*state, &plan);
            }
        }
    }
    for (size_t k = 0; k < COUNT_OF(parts); k++) {
        plan_query(&plan, "shape=2,40016&dist=normal&quant=int8&part=%s", parts[k]);
        compare(*state, &plan);
    }
}

/* Enough values to reach the rare branches, across a carry of the counter where it can. */
static void every_kind_at_length(void **state)
{
    const uint64_t half = small ? 1000 : 2000000;
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        if (strstr(kind.text, "=range") || strstr(kind.text, "=linear"))
            continue; /* they would leave their dtypes */
        plan_query(&plan, "shape=2,%" PRIu64 "&%s", half, kind.text);
        const uint64_t carry = (uint64_t)1 << (32 + plan.program.group_shift);
        if (!strstr(kind.text, "torch"))
            plan_query(&plan, "shape=2,1e12&slice=0,%" PRIu64 ":%" PRIu64 "&%s", carry - half,
                       carry + half, kind.text);
        compare(*state, &plan);
    }
}

static bool copy_out(void *from, void *stream, void *scratch, struct error *error)
{
    (void)error;
    return cudaMemcpyAsync(scratch, from, 1 << 20, cudaMemcpyDeviceToDevice, stream) == cudaSuccess;
}

static void one_fill_of_more_than_4_gib(void **state)
{
    struct engine *engine = *state;
    struct device *gpu = engine->devices[1];
    const size_t tail = 1 << 20;
    struct shared shared = {.bytes = (small ? tail : (uint64_t)1 << 32) + tail / 2 + 3};
    struct plan plan;
    struct error error;
    if (shared.bytes > gpu->shareable_bytes)
        skip();
    plan_query(&plan, "shape=%" PRIu64 "&dtype=uint8&seed=3", shared.bytes);
    uint8_t *expected = guarded_alloc(tail), *found = guarded_alloc(tail);
    /* Not exported, since compute-sanitizer's initcheck cannot follow memory that is. */
    assert_true(gpu_enter(gpu, &error));
    assert_int_equal(cudaMalloc((void **)&shared.memory, shared.bytes), cudaSuccess);
    struct tensor *tensor = tensor_open_on(gpu, &plan, &error);
    const struct target target = {.kind = TARGET_DEVICE, .memory = shared.memory};
    assert_true(tensor && tensor_fill(tensor, 0, plan.bytes, &target, &error));
    tensor_close(tensor);
    assert_true(gpu->gpu->on_stream(gpu, copy_out, shared.memory + shared.bytes - tail, found, tail,
                                    &error));
    assert_int_equal(cudaFree(shared.memory), cudaSuccess);
    assert_true(fill_on(engine->devices[0], &plan, plan.count - tail, tail, expected, &error));
    assert_same_bytes(expected, found, tail, "the tail", &plan);
    guarded_free(expected, tail);
    guarded_free(found, tail);
}

/* An array of up to 3 axes in a block of memory. */
struct array {
    int64_t strides[3];
    size_t start, bytes; /* where position 0 is, and the size of the block */
};

/* Its axes come in any order and direction, with gaps, at any alignment. Half the time they are as
 * in a shard of columns, where neighbours move together. */
static struct array random_array(const struct plan *plan)
{
    const size_t size = plan->dtype->size;
    const bool is_shard = random_below(2);
    const size_t grain = (size_t)1 << random_below(5);
    const uint64_t rank = (uint64_t)plan->rank, turn = is_shard ? 0 : random_below(rank);
    struct array array = {.start = GUARD_BYTES + grain * random_below(4)};
    size_t span = size;
    for (uint64_t k = 0; k < rank; k++) {
        const uint64_t axis = rank - 1 - (k + turn) % rank;
        const bool is_dense = is_shard && k == 0;
        const size_t stride = is_dense ? span : span + grain * random_below(3);
        array.strides[axis] = (int64_t)stride;
        if (!is_dense && random_below(3) == 0) {
            array.strides[axis] = -(int64_t)stride;
            array.start += stride * (plan->shape[axis] - 1);
        }
        span = stride * plan->shape[axis];
    }
    array.bytes = span + 3 * GUARD_BYTES;
    return array;
}

static void place_elements(const struct plan *plan, const struct array *array, uint64_t first,
                           uint64_t count, const uint8_t *elements, uint8_t *block)
{
    const size_t size = plan->dtype->size;
    for (uint64_t k = 0; k < count; k++) {
        uint8_t *place = block + array->start;
        uint64_t rest = first + k;
        for (int turn = 0; turn < plan->rank; turn++) {
            const int axis = plan->spec.column_major ? turn : plan->rank - 1 - turn;
            place += (int64_t)(rest % plan->shape[axis]) * array->strides[axis];
            rest /= plan->shape[axis];
        }
        memcpy(place, elements + k * size, size);
    }
}

static void fill_array_on_gpu(struct device *gpu, const struct plan *plan,
                              const struct array *array, uint64_t first, uint64_t count,
                              uint8_t *pinned)
{
    struct error error;
    struct layout layout;
    uint8_t *block = NULL;
    cudaStream_t stream = NULL;
    assert_true(layout_create(&layout, plan, array->strides, &error));
    assert_int_equal(cudaMalloc((void **)&block, array->bytes), cudaSuccess);
    assert_int_equal(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    assert_int_equal(cudaMemsetAsync(block, JUNK, array->bytes, stream), cudaSuccess);
    struct target target = {
        .kind = TARGET_DEVICE_STREAM, .memory = block + array->start, .stream = stream};
    if (random_below(4) == 0) {
        target.kind = TARGET_DEVICE;
        assert_int_equal(cudaStreamSynchronize(stream), cudaSuccess);
    }

    struct tensor *tensor = tensor_open_on(gpu, plan, &error);
    const bool ok = tensor && tensor_fill_strided(tensor, &layout, first, count, &target, &error);
    assert_string_equal(ok ? "" : error.detail, "");
    tensor_close(tensor);
    assert_int_equal(cudaMemcpyAsync(pinned, block, array->bytes, cudaMemcpyDeviceToHost, stream),
                     cudaSuccess);
    assert_int_equal(cudaStreamSynchronize(stream), cudaSuccess);
    assert_int_equal(cudaStreamDestroy(stream), cudaSuccess);
    assert_int_equal(cudaFree(block), cudaSuccess);
}

struct findings {
    struct mismatches mismatches;
    struct difference first;
};

/* In two calls, of which the later positions come first. */
static struct findings find_mismatches(struct device *device, const struct plan *plan,
                                       const struct array *array, struct target target)
{
    struct findings found = {.mismatches = NO_MISMATCHES};
    struct error error;
    struct layout layout;
    layout_init(&layout, plan, array->strides);
    target.memory += array->start;
    const uint64_t cut = random_below(plan->count);
    struct tensor *tensor = tensor_open_on(device, plan, &error);
    const bool ok = tensor &&
                    tensor_compare(tensor, &layout, cut, plan->count - cut, &target,
                                   &found.mismatches, &error) &&
                    tensor_compare(tensor, &layout, 0, cut, &target, &found.mismatches, &error) &&
                    (found.mismatches.count == 0 ||
                     tensor_read_difference(tensor, &layout, found.mismatches.first, &target,
                                            &found.first, &error));
    assert_string_equal(ok ? "" : error.detail, "");
    tensor_close(tensor);
    return found;
}

/* What a partial fill left out is wrong, and so is one bit unless it falls in a gap. */
static void both_find_the_same_mismatches(struct engine *engine, const struct plan *plan,
                                          const struct array *array, uint8_t *pinned)
{
    const struct target on_host = {.kind = TARGET_HOST, .memory = pinned};
    struct target on_gpu = {.kind = TARGET_DEVICE_STREAM, .stream = cudaStreamPerThread};
    pinned[random_below(array->bytes)] ^= 0x40;
    assert_int_equal(cudaMalloc((void **)&on_gpu.memory, array->bytes), cudaSuccess);
    assert_int_equal(
        cudaMemcpyAsync(on_gpu.memory, pinned, array->bytes, cudaMemcpyHostToDevice, on_gpu.stream),
        cudaSuccess);
    const struct findings expected = find_mismatches(engine->devices[0], plan, array, on_host);
    const struct findings found = find_mismatches(engine->devices[1], plan, array, on_gpu);
    assert_memory_equal(&expected, &found, sizeof found);
    assert_int_equal(cudaFree(on_gpu.memory), cudaSuccess);
}

static void compare_array(struct engine *engine, const struct plan *plan, uint64_t first,
                          uint64_t count)
{
    const struct array array = random_array(plan);
    uint8_t *elements = guarded_alloc(plan->bytes), *expected = guarded_alloc(array.bytes);
    void *found = NULL;
    struct error error;
    assert_true(fill_on(engine->devices[0], plan, first, count, elements, &error));
    place_elements(plan, &array, first, count, elements, expected);
    assert_true(gpu_enter(engine->devices[1], &error));
    assert_int_equal(cudaMallocHost(&found, array.bytes), cudaSuccess);
    fill_array_on_gpu(engine->devices[1], plan, &array, first, count, found);
    assert_same_bytes(expected, found, array.bytes, "a strided array", plan);
    if (plan->count >= LARGE_ARRAY_ELEMENTS || random_below(5) == 0)
        both_find_the_same_mismatches(engine, plan, &array, found);
    assert_int_equal(cudaFreeHost(found), cudaSuccess);
    guarded_free(elements, plan->bytes);
    guarded_free(expected, array.bytes);
}

static void compare_array_and_part(struct engine *engine, const struct plan *plan)
{
    const uint64_t first = random_below(plan->count);
    compare_array(engine, plan, 0, plan->count);
    compare_array(engine, plan, first, 1 + random_below(plan->count - first));
}

/* With small chunks, a sequence takes several, and some rows are long enough to need none. */
static void arrays_with_any_strides(void **state)
{
    static const char *const kinds[] = {
        "dtype=uint8",
        "dtype=float16",
        "dtype=float32&order=F",
        "dtype=float64",
        "dtype=complex128",
        "dist=randint&high=9",
        "dist=normal&dtype=e4m3",
        "generator=torch-cpu&dtype=bfloat16",
        "generator=torch-cpu&dtype=float32&order=F",
        "generator=torch-cpu&dtype=float64",
    };
    struct engine *engine = *state;
    struct device *gpu = engine->devices[1];
    const size_t usual = gpu->scratch_bytes, chunks[] = {64, 400, usual};
    struct plan plan;
    for (size_t round = 0; round < 450; round++) {
        plan_query(&plan, "shape=%" PRIu64 ",%" PRIu64 ",%" PRIu64 "&%s&seed=%zu",
                   1 + random_below(3), 2 + random_below(5),
                   (1 + random_below(5)) << random_below(5), kinds[round % COUNT_OF(kinds)], round);
        gpu->scratch_bytes = chunks[round % COUNT_OF(chunks)];
        compare_array_and_part(engine, &plan);
    }
    gpu->scratch_bytes = usual;
    plan_query(&plan, "shape=3,%d&dtype=float16", LARGE_ARRAY_ELEMENTS / 3);
    compare_array_and_part(engine, &plan);
    for (int round = 0; round < 8 && !small; round++) {
        plan_query(&plan, "shape=3,1000,4096&dist=normal&seed=%d", round);
        compare_array(engine, &plan, 0, plan.count);
    }
}

static void layers_in_arrays_with_any_strides(void **state)
{
    static const char *const orders[] = {"order=C", "order=C", "order=F", "slice=1:,::2,2:"};
    struct plan plan;
    for (size_t k = 0; k < COUNT_OF(orders); k++) {
        for (const char *const *spec = shaped_kinds; *spec; spec++) {
            plan_query(&plan, "%s&%s", *spec, orders[k]);
            compare_array_and_part(*state, &plan);
        }
        plan_query(&plan, "shape=2,5,96&quant=nvfp4&part=swizzled_scales&slice=%zu::%zu", 9 * k,
                   1 + k / 2);
        compare_array_and_part(*state, &plan);
    }
}

static void every_gpu_passed_its_self_test(void **state)
{
    struct error why;
    assert_int_equal(((struct engine *)*state)->device_count, 1 + cuda_count(&why));
}

static int open_gpus(void **state)
{
    return open_engine(state) || ((struct engine *)*state)->device_count == 1;
}

int main(int argc, char **argv)
{
    struct error why;
    small = argc > 1 && strcmp(argv[1], "--small") == 0;
    if (cuda_count(&why) == 0) {
        printf("skipped, with no GPU: %s\n", why.detail);
        return EXIT_SKIP;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_gpu_passed_its_self_test),
        cmocka_unit_test(every_kind_in_every_layout),
        cmocka_unit_test(every_kind_quantised),
        cmocka_unit_test(every_scheme_in_whole_runs),
        cmocka_unit_test(every_kind_at_length),
        cmocka_unit_test(arrays_with_any_strides),
        cmocka_unit_test(layers_in_arrays_with_any_strides),
        cmocka_unit_test(one_fill_of_more_than_4_gib),
    };
    return cmocka_run_group_tests(tests, open_gpus, close_engine);
}
