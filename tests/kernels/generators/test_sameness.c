/* Scalar = every instruction set = the CUDA kernels, and any part = that part of the whole. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/cuda/gpu.h"
#include "standin.h"
#include "tests/support/support.h"

/* The kernels write straight into device memory, between guards. */
static void check_gpu(struct engine *engine, const struct plan *plan, uint64_t first,
                      uint64_t count, const uint8_t *expected)
{
    static const struct grid grids[] = {{1, 1}, {1, 32}, {3, 7}, {5, 256}, {1000, 64}};
    struct gpu *gpu = (struct gpu *)engine->devices[1 + random_below(STANDIN_GPUS)];
    const size_t bytes = count * plan->dtype->size;
    struct error error;
    void *memory = NULL;
    gpu->grid = grids[random_below(COUNT_OF(grids))];
    assert_true(gpu_enter(&gpu->device, &error));
    assert_int_equal(cudaMalloc(&memory, bytes + 2 * GUARD_BYTES), cudaSuccess);
    uint8_t *out = (uint8_t *)memset(memory, JUNK, bytes + 2 * GUARD_BYTES) + GUARD_BYTES;
    assert_true(gpu_launch(gpu, plan, first, count, out, gpu->streams[0], &error));
    assert_int_equal(cudaStreamSynchronize(gpu->streams[0]), cudaSuccess);
    assert_same_bytes(expected, out, bytes, "CUDA", plan);
    assert_guards(out, bytes);
    assert_int_equal(cudaFree(memory), cudaSuccess);
}

static void check_everywhere(struct engine *engine, const struct plan *plan, uint64_t first,
                             uint64_t count, const uint8_t *expected)
{
    const size_t bytes = count * plan->dtype->size;
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        uint8_t *found = guarded_alloc(bytes);
        walk(isa->stages, plan, first, count, found);
        assert_same_bytes(expected, found, bytes, isa->name, plan);
        guarded_free(found, bytes);
    }
    check_gpu(engine, plan, first, count, expected);
}

static uint8_t *scalar_whole(const struct plan *plan)
{
    uint8_t *whole = guarded_alloc(plan->bytes);
    walk(&scalar_stages, plan, 0, plan->count, whole);
    return whole;
}

static void any_run_of_any_kind(void **state)
{
    static const uint64_t edges[] = {1,  2,   3,   15,  16,   17,   95,  96,
                                     97, 255, 256, 257, 1535, 1536, 1537};
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        plan_query(&plan, "shape=3,%" PRIu64 ",61&%s", 30 + random_below(30), kind.text);
        uint8_t *whole = scalar_whole(&plan);
        check_everywhere(*state, &plan, 0, plan.count, whole);
        for (int part = 0; part < 4; part++) {
            const uint64_t first = random_below(200) << (part % 2 * 4);
            check_everywhere(*state, &plan, first, edges[random_below(COUNT_OF(edges))],
                             whole + first * plan.dtype->size);
        }
        guarded_free(whole, plan.bytes);
    }
}

struct axis {
    uint64_t extent, start, step, length;
};

/* The slice by plain indexing, with nothing of the views under test. */
static uint8_t *index_whole(const uint8_t *whole, const struct axis axes[3], bool column_major,
                            size_t size)
{
    uint8_t *out = guarded_alloc(axes[0].length * axes[1].length * axes[2].length * size);
    for (uint64_t i = 0; i < axes[0].length; i++)
        for (uint64_t j = 0; j < axes[1].length; j++)
            for (uint64_t k = 0; k < axes[2].length; k++) {
                uint64_t from = axes[0].start + i * axes[0].step;
                from = from * axes[1].extent + axes[1].start + j * axes[1].step;
                from = from * axes[2].extent + axes[2].start + k * axes[2].step;
                const uint64_t to = column_major ? (k * axes[1].length + j) * axes[0].length + i
                                                 : (i * axes[1].length + j) * axes[2].length + k;
                memcpy(out + to * size, whole + from * size, size);
            }
    return out;
}

static void check_slice(struct engine *engine, const char *spec, const uint8_t *whole,
                        struct axis axes[3])
{
    char slices[128] = "";
    struct plan plan;
    for (struct axis *axis = axes; axis < axes + 3; axis++) {
        const bool all = random_below(3) == 0;
        axis->start = all ? 0 : random_below((axis->extent + 2) / 3);
        axis->step = all || random_below(2) ? 1 : 1 + random_below(random_below(2) ? 4 : 40);
        const uint64_t most = (axis->extent - axis->start - 1) / axis->step + 1;
        axis->length = all ? most : most - random_below(most);
        snprintf(slices + strlen(slices), 40, "%" PRIu64 ":%" PRIu64 ":%" PRIu64 ",", axis->start,
                 axis->start + (axis->length - 1) * axis->step + 1, axis->step);
    }
    const bool column_major = random_below(2);
    plan_query(&plan, "%s&slice=%s&order=%s", spec, slices, column_major ? "F" : "C");
    const size_t size = plan.dtype->size;
    uint8_t *expected = index_whole(whole, axes, column_major, size);
    const uint64_t first = random_below(2) ? random_below(plan.count) : 0;
    const uint64_t count = plan.count - first - (first ? random_below(plan.count - first) : 0);
    check_everywhere(engine, &plan, first, count, expected + first * size);
    guarded_free(expected, plan.bytes);
}

static void any_slice_in_either_order(void **state)
{
    static const uint64_t shapes[][3] = {
        {9, 15, 33}, {5, 40, 32}, {2, 3, 1100}, {1, 450, 19}, {70, 20, 4}};
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        const uint64_t *shape = shapes[random_below(COUNT_OF(shapes))];
        struct axis axes[3] = {{.extent = shape[0]}, {.extent = shape[1]}, {.extent = shape[2]}};
        char spec[2 * sizeof kind];
        snprintf(spec, sizeof spec, "shape=%s&%s", shape_text(shape, 3, ",").text, kind.text);
        plan_query(&plan, "%s", spec);
        uint8_t *whole = scalar_whole(&plan);
        for (int round = 0; round < 6; round++)
            check_slice(*state, spec, whole, axes);
        guarded_free(whole, plan.bytes);
    }
}

static void any_slice_of_the_shaped_kinds(void **state)
{
    struct plan plan;
    for (const char *const *spec = shaped_kinds; *spec; spec++) {
        plan_query(&plan, "%s", *spec);
        struct axis axes[3] = {
            {.extent = plan.shape[0]}, {.extent = plan.shape[1]}, {.extent = plan.shape[2]}};
        uint8_t *whole = scalar_whole(&plan);
        check_everywhere(*state, &plan, 0, plan.count, whole);
        for (int round = 0; round < 8; round++)
            check_slice(*state, *spec, whole, axes);
        guarded_free(whole, plan.bytes);
    }
}

/* torch-cuda ends at 2 GiB, and a ramp would leave its dtype. */
static bool must_stay_small(const struct query *kind)
{
    return strstr(kind->text, "torch") || strstr(kind->text, "=range") ||
           strstr(kind->text, "=linear");
}

/* Shards whose rows are whole vectors, which have kernels of their own, from any vector on. The
 * pitch puts the rows close together, across a carry of the counter, or a carry apart. */
static void shards_of_whole_vectors(void **state)
{
    static const uint64_t pitches[] = {4096, 4100, (uint64_t)1 << 28, ((uint64_t)1 << 37) + 64};
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        const bool stays_small = must_stay_small(&kind);
        for (size_t k = 0; k < (stays_small ? 2 : COUNT_OF(pitches)); k++) {
            const uint64_t pitch = stays_small ? 128 + 4 * k : pitches[k];
            const uint64_t column = 16 * random_below(3) + (random_below(4) == 0 ? 4 : 0);
            plan_query(&plan, "shape=4,90,%" PRIu64 "&slice=1:,%s,%" PRIu64 ":%" PRIu64 "&%s",
                       pitch, random_below(2) ? ":" : "3:50:2", column,
                       column + 16 + 16 * random_below(3), kind.text);
            uint8_t *whole = scalar_whole(&plan);
            const uint64_t first = 16 * random_below(20);
            check_gpu(*state, &plan, first, plan.count - first - random_below(40),
                      whole + first * plan.dtype->size);
            guarded_free(whole, plan.bytes);
        }
    }
}

/* The kernels that round two values at once, with values that are subnormal, zero of either sign,
 * and beyond the dtype; whole vectors, also across a carry, and from a group inside a vector. */
static void packed_narrow_floats(void **state)
{
    static const char *const narrow[] = {"bfloat16", "float16", "e4m3", "e5m2"};
    static const char *const rejected[] = {
        "dist=normal",
        "dist=normal&stddev=3e38",
        "dist=normal&stddev=4e4",
        "dist=normal&stddev=300",
        "dist=normal&stddev=1e-5",
        "dist=normal&stddev=1e-39",
        "dist=normal&stddev=0&mean=-0.0",
        "dist=uniform",
        "low=-0.01&high=0",
        "low=-1e-45&high=1",
        "low=-448&high=448",
    };
    const uint64_t carry = (uint64_t)1 << 34, starts[] = {0, carry - 1024, carry - 1028};
    struct plan plan;
    for (size_t d = 0; d < COUNT_OF(narrow); d++)
        for (size_t l = 0; l < COUNT_OF(rejected); l++)
            for (size_t s = 0; s < COUNT_OF(starts); s++) {
                plan_query(&plan, "shape=1e12&slice=%" PRIu64 ":%" PRIu64 "&dtype=%s&%s", starts[s],
                           starts[s] + 4099, narrow[d], rejected[l]);
                uint8_t *whole = scalar_whole(&plan);
                check_gpu(*state, &plan, 0, plan.count, whole);
                guarded_free(whole, plan.bytes);
            }
}

/* A CPU's uniform takes a shorter way from a scale of 2^-102 on, and a GPU's does not. */
static void uniforms_of_tiny_ranges(void **state)
{
    struct plan plan;
    for (int exponent = -149; exponent < -98; exponent++) {
        plan_query(&plan, "shape=2000&high=%.9g", ldexp(1.7, exponent));
        uint8_t *whole = scalar_whole(&plan);
        check_everywhere(*state, &plan, 0, plan.count, whole);
        guarded_free(whole, plan.bytes);
    }
}

/* No axes of these can be merged, and a box has too few for them. */
static void more_axes_than_a_launch_takes(void **state)
{
    static const char *const kinds[] = {"dtype=uint8&triangle=lower", "quant=int8"};
    struct plan plan;
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        plan_query(&plan, "shape=2,2,2,2,2,2,2,2,2,2,2,2,2,2,2,2&order=F&%s", kinds[k]);
        uint8_t *whole = scalar_whole(&plan);
        check_gpu(*state, &plan, 5, plan.count - 7, whole + 5);
        guarded_free(whole, plan.bytes);
    }
}

/* Each element alone cannot straddle anything. */
static void across_counter_carries(void **state)
{
    struct query kind;
    struct plan plan;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        if (must_stay_small(&kind))
            continue; /* torch-cuda meets its carry through philox_offset */
        plan_query(&plan, "shape=2,%" PRIu64 "&%s", (uint64_t)1 << 57, kind.text);
        const size_t size = plan.dtype->size, count = 1500;
        const unsigned carry = (unsigned[]){24, 30, 32, 32, 32, 45}[random_below(6)];
        const uint64_t first =
            ((uint64_t)1 << (carry + plan.program.group_shift)) - 1 - random_below(count);
        uint8_t *expected = guarded_alloc(count * size);
        for (size_t k = 0; k < count; k++)
            walk(&scalar_stages, &plan, first + k, 1, expected + k * size);
        check_everywhere(*state, &plan, first, count, expected);
        guarded_free(expected, count * size);
    }
}

static void the_launch_size_changes_nothing(void **state)
{
    struct engine *engine = *state;
    struct plan plan;
    struct error error;
    plan_query(&plan, "shape=9483264&dist=normal&seed=1");
    uint8_t *whole = guarded_alloc(plan.bytes);
    assert_true(fill_on(engine->devices[0], &plan, 0, plan.count, whole, &error));
    for (int round = 0; round < 3; round++)
        check_gpu(engine, &plan, 0, plan.count, whole);
    guarded_free(whole, plan.bytes);
}

/* So that the test needs little memory, all but the last part of the 4 GiB are the same pages. */
static void one_fill_of_more_than_4_gib(void **state)
{
    const size_t part = (size_t)16 << 20, head = (size_t)1 << 32, tail = 100003;
    struct plan plan, slice;
    struct error error;
    uint8_t *memory = mmap(NULL, head + part, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const int fd = memfd_create("junk", 0);
    assert_true(memory != MAP_FAILED && ftruncate(fd, (off_t)part) == 0);
    for (size_t at = 0; at < head; at += part)
        assert_true(mmap(memory + at, part, PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) !=
                    MAP_FAILED);
    memset(memory + head, JUNK, part);
    plan_query(&plan, "shape=%zu&dtype=uint8&seed=3", head + tail);
    plan_query(&slice, "shape=%zu&dtype=uint8&seed=3&slice=-%zu:", head + tail, tail);
    assert_true(
        fill_on(((struct engine *)*state)->devices[0], &plan, 0, plan.count, memory, &error));
    uint8_t *expected = scalar_whole(&slice);
    assert_same_bytes(expected, memory + head, tail, "the tail", &plan);
    assert_int_equal(memory[head + tail], JUNK);
    guarded_free(expected, tail);
    munmap(memory, head + part);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_run_of_any_kind),
        cmocka_unit_test(uniforms_of_tiny_ranges),
        cmocka_unit_test(any_slice_in_either_order),
        cmocka_unit_test(any_slice_of_the_shaped_kinds),
        cmocka_unit_test(shards_of_whole_vectors),
        cmocka_unit_test(packed_narrow_floats),
        cmocka_unit_test(more_axes_than_a_launch_takes),
        cmocka_unit_test(across_counter_carries),
        cmocka_unit_test(the_launch_size_changes_nothing),
        cmocka_unit_test(one_fill_of_more_than_4_gib),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
