/* The scales of large blocks of normals, beside the maxima of the plain source. Only a block that
 * the screen leaves in doubt counts as computed. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/quant/counted_values.h"
#include "tests/support/support.h"

/* Some whole blocks of a matrix, or those up to its edge. */
struct window {
    uint64_t rows, columns; /* of the matrix */
    uint64_t block_rows, block_columns;
    uint64_t top, left, down, across; /* in blocks */
};

/* Without its sign, a float's bits are in the order of its magnitude. */
static float greatest_magnitude(const uint8_t *elements, const struct plan *plan)
{
    const size_t size = plan->dtype->size;
    uint32_t most = 0;
    for (size_t k = 0; k < plan->count; k++) {
        uint32_t bits = 0;
        memcpy(&bits, elements + k * size, size);
        bits &= (1U << (8 * size - 1)) - 1;
        most = bits > most ? bits : most;
    }
    if (dtype_id(plan->dtype) == DTYPE_FLOAT16)
        return most < 1024 ? ldexpf((float)most, -24)
                           : ldexpf((float)(1024 + most % 1024), (int)(most / 1024) - 25);
    most <<= 32 - 8 * size;
    float magnitude = 0;
    memcpy(&magnitude, &most, sizeof most);
    return magnitude;
}

static float scale_from_source(const char *source, struct window w, uint64_t block)
{
    const uint64_t row = (w.top + block / w.across) * w.block_rows;
    const uint64_t column = (w.left + block % w.across) * w.block_columns;
    struct plan plan;
    plan_query(&plan, "%s&slice=%" PRIu64 ":%" PRIu64 ",%" PRIu64 ":%" PRIu64, source, row,
               row + w.block_rows, column, column + w.block_columns);
    uint8_t *elements = malloc(plan.bytes);
    walk(isa_fastest()->stages, &plan, 0, plan.count, elements);
    const float scale = greatest_magnitude(elements, &plan) / 448;
    free(elements);
    return scale > 0 ? scale : 0x1p-23F;
}

/* Returns the fraction of the source that had to be computed in full. */
static double check_scales(const char *keys, struct window w)
{
    char source[256];
    snprintf(source, sizeof source, "shape=%" PRIu64 ",%" PRIu64 "&dist=normal&seed=%" PRIu64 "&%s",
             w.rows, w.columns, random_below(1000), keys);
    struct plan plan;
    plan_query(&plan,
               "%s&quant=fp8&part=scales&scale_dtype=float32&block=%" PRIu64 "x%" PRIu64
               "&slice=%" PRIu64 ":%" PRIu64 ",%" PRIu64 ":%" PRIu64,
               source, w.block_rows, w.block_columns, w.top, w.top + w.down, w.left,
               w.left + w.across);
    assert_int_equal(plan.count, w.down * w.across);
    float *expected = malloc(plan.bytes);
    for (uint64_t block = 0; block < plan.count; block++)
        expected[block] = scale_from_source(source, w, block);

    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        uint8_t *found = guarded_alloc(plan.bytes);
        computed = 0;
        walk(isa->stages, &plan, 0, plan.count, found);
        assert_same_bytes((uint8_t *)expected, found, plan.bytes, isa->name, &plan);
        guarded_free(found, plan.bytes);
    }
    free(expected);
    return (double)computed / (double)(plan.count * w.block_rows * w.block_columns);
}

static struct window whole(uint64_t rows, uint64_t columns, uint64_t block_rows,
                           uint64_t block_columns)
{
    return (struct window){
        .rows = rows,
        .columns = columns,
        .block_rows = block_rows,
        .block_columns = block_columns,
        .down = divide_up(rows, block_rows),
        .across = divide_up(columns, block_columns),
    };
}

static void a_few_blocks_in_many_are_computed_in_full(void **state)
{
    (void)state;
    const struct window windows[] = {whole(3000, 2048, 1, 2048), whole(2048, 3072, 16, 128)};
    for (size_t k = 0; k < COUNT_OF(windows); k++) {
        const double fraction = check_scales(k ? "stddev=0.02" : "dtype=bf16", windows[k]);
        assert_true(fraction > 0 && fraction < 0.01);
    }
}

static void any_spread_and_dtype_gives_the_maxima_of_the_source(void **state)
{
    (void)state;
    static const char *const types[] = {"float32", "bfloat16", "float16"};
    static const char *const spreads[] = {
        "stddev=1",    "stddev=0",    "stddev=1e-7", "stddev=1e-40", "stddev=1e-45",
        "stddev=18e3", "stddev=1e38", "mean=-3",     "int_scale=0",  "sparsity=0.99",
    };
    char keys[64];
    for (size_t type = 0; type < COUNT_OF(types); type++) {
        for (size_t spread = 0; spread < COUNT_OF(spreads); spread++) {
            snprintf(keys, sizeof keys, "dtype=%s&%s", types[type], spreads[spread]);
            check_scales(keys, whole(300, 644, 128, 128));
        }
    }
}

static void any_blocks_give_the_maxima_of_the_source(void **state)
{
    (void)state;
    check_scales("", whole(1030, 1028, 1024, 1024));
    check_scales("", whole(70, 4100, 33, 132));
    check_scales("", whole(64, 1026, 32, 128)); /* rows and then blocks that cut groups */
    check_scales("", whole(64, 1024, 32, 130));
    check_scales("", whole(500, 128, 20, 128));
    check_scales("", whole(16, 40000, 16, 128)); /* more blocks across than a tile holds */
}

/* The 2^32nd group lies within a block's row. */
static void blocks_across_a_carry_of_the_counter_do_too(void **state)
{
    (void)state;
    struct window window = whole(4, (uint64_t)1 << 40, 1, 3000);
    window.left = ((uint64_t)1 << 34) / window.block_columns - 1;
    window.across = 3;
    for (int round = 0; round < 20; round++)
        check_scales("", window);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_blocks_in_many_are_computed_in_full),
        cmocka_unit_test(any_spread_and_dtype_gives_the_maxima_of_the_source),
        cmocka_unit_test(any_blocks_give_the_maxima_of_the_source),
        cmocka_unit_test(blocks_across_a_carry_of_the_counter_do_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
