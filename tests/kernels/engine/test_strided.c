/* Fills of host arrays with random strides, beside a plain placing of each element. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/scatter.h"
#include "kernels/engine/strided.h"
#include "tests/support/support.h"

#define RANK 3

static struct error error;

/* The bytes that an array covers, and where its first element lies among them. */
struct extent {
    size_t bytes, origin;
};

static struct extent extent_of(const struct plan *plan, const int64_t *strides)
{
    struct extent extent = {.bytes = plan->dtype->size};
    for (int axis = 0; axis < RANK; axis++) {
        const size_t reach = (plan->shape[axis] - 1) * (size_t)imaxabs(strides[axis]);
        extent.bytes += reach;
        if (strides[axis] < 0)
            extent.origin += reach;
    }
    return extent;
}

static size_t place_of(const struct plan *plan, const int64_t *strides, size_t origin,
                       uint64_t position)
{
    int64_t place = (int64_t)origin;
    for (int k = 0; k < RANK; k++) {
        const int axis = plan->spec.column_major ? k : RANK - 1 - k;
        place += (int64_t)(position % plan->shape[axis]) * strides[axis];
        position /= plan->shape[axis];
    }
    return (size_t)place;
}

static bool overlaps(const struct plan *plan, const int64_t *strides)
{
    const struct extent extent = extent_of(plan, strides);
    const size_t size = plan->dtype->size;
    uint8_t *taken = calloc(extent.bytes, 1);
    bool found = false;
    for (uint64_t position = 0; position < plan->count && !found; position++) {
        uint8_t *element = taken + place_of(plan, strides, extent.origin, position);
        found = memchr(element, 1, size) != NULL;
        memset(element, 1, size);
    }
    free(taken);
    return found;
}

/* In two calls, cut anywhere. */
static void check_fill(struct engine *engine, const struct plan *plan, const struct layout *layout,
                       const int64_t *strides)
{
    const struct extent extent = extent_of(plan, strides);
    const size_t size = plan->dtype->size;
    struct tensor *tensor = tensor_open_on(engine->devices[0], plan, &error);
    uint8_t *dense = guarded_alloc(plan->bytes);
    uint8_t *expected = guarded_alloc(extent.bytes), *found = guarded_alloc(extent.bytes);
    assert_true(tensor_read(tensor, 0, plan->bytes, dense, &error));
    for (uint64_t position = 0; position < plan->count; position++)
        memcpy(expected + place_of(plan, strides, extent.origin, position), dense + position * size,
               size);

    const struct target target = {.kind = TARGET_HOST, .memory = found + extent.origin};
    const uint64_t cut = random_below(plan->count + 1);
    assert_true(tensor_fill_strided(tensor, layout, cut, plan->count - cut, &target, &error));
    assert_true(tensor_fill_strided(tensor, layout, 0, cut, &target, &error));
    assert_same_bytes(expected, found, extent.bytes, "a strided fill", plan);
    assert_false(tensor_fill_strided(tensor, layout, 1, plan->count, &target, &error));

    guarded_free(dense, plan->bytes);
    guarded_free(expected, extent.bytes);
    guarded_free(found, extent.bytes);
    tensor_close(tensor);
}

static void plan_random(struct plan *plan, uint64_t max_extent)
{
    static const char *const names[] = {"uint8", "bf16", "float32", "int64", "complex128"};
    plan_query(plan, "shape=%" PRIu64 ",%" PRIu64 ",%" PRIu64 "&dtype=%s&order=%s",
               1 + random_below(max_extent), 1 + random_below(max_extent),
               1 + random_below(max_extent), names[random_below(COUNT_OF(names))],
               random_below(2) ? "C" : "F");
}

/* As slicing, flipping and transposing make them, with gaps of any number of bytes. */
static void nested_strides(const struct plan *plan, int64_t *strides)
{
    const int first = (int)random_below(RANK), turn = 1 + (int)random_below(2);
    uint64_t reach = plan->dtype->size;
    for (int k = 0; k < RANK; k++) {
        const int axis = (first + k * turn) % RANK;
        if (random_below(3) == 0)
            reach += random_below(9);
        strides[axis] = random_below(4) == 0 ? -(int64_t)reach : (int64_t)reach;
        reach *= plan->shape[axis];
    }
}

static void views_are_filled_and_their_gaps_are_not(void **state)
{
    for (int round = 0; round < 440; round++) {
        struct plan plan;
        struct layout layout;
        int64_t strides[RANK];
        plan_random(&plan, round < 400 ? 9 : 150); /* the last ones take several chunks */
        nested_strides(&plan, strides);
        assert_true(layout_create(&layout, &plan, strides, &error));
        check_fill(*state, &plan, &layout, strides);
    }
}

/* Dense, with the axes in a random order. */
static void permuted_strides(const struct plan *plan, int64_t *strides)
{
    const int first = (int)random_below(RANK), turn = 1 + (int)random_below(2);
    uint64_t reach = plan->dtype->size;
    for (int k = 0; k < RANK; k++) {
        const int axis = (first + k * turn) % RANK;
        strides[axis] = (int64_t)reach;
        reach *= plan->shape[axis];
    }
}

/* Compares a plan that follows the array, in two walks on each instruction set, with a scatter. */
static void check_following(const struct plan *plan, const struct plan *following,
                            const int64_t *strides)
{
    const size_t size = plan->dtype->size;
    struct layout layout;
    uint8_t *dense = guarded_alloc(plan->bytes), *expected = guarded_alloc(plan->bytes);
    layout_init(&layout, plan, strides);
    walk(&scalar_stages, plan, 0, plan->count, dense);
    scatter(&layout, size, 0, plan->count, dense, expected);
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        uint8_t *found = guarded_alloc(plan->bytes);
        const uint64_t cut = random_below(plan->count);
        walk(isa->stages, following, cut, plan->count - cut, found + cut * size);
        walk(isa->stages, following, 0, cut, found);
        assert_same_bytes(expected, found, plan->bytes, isa->name, plan);
        guarded_free(found, plan->bytes);
    }
    guarded_free(dense, plan->bytes);
    guarded_free(expected, plan->bytes);
}

static void a_plan_follows_a_transposed_array(void **state)
{
    (void)state;
    static const char *const shapes[] = {
        "shape=1,400,16",
        "shape=3,97,32",
        "shape=100,3,16",
        "shape=2,101,48&slice=:,1:,3:38",
        "shape=5,2,200,16&slice=3,:,::2",
    };
    struct query kind;
    int followed = 0, left = 0;
    for (unsigned turn = 0; next_kind(&turn, &kind);) {
        struct plan plan;
        int64_t strides[RANK];
        plan_query(&plan, "%s&%s", shapes[random_below(COUNT_OF(shapes))], kind.text);
        permuted_strides(&plan, strides);
        struct plan following = plan;
        if (plan_follow_array(&following, strides)) {
            check_following(&plan, &following, strides);
            followed++;
        } else {
            left++;
        }
        strides[1] *= -1;
        assert_false(plan_follow_array(&plan, strides));
    }
    assert_true(followed > 50 && left > 50);
}

static void any_strides_are_refused_just_if_they_overlap(void **state)
{
    int filled = 0, refused = 0;
    for (int round = 0; round < 4000; round++) {
        struct plan plan;
        struct layout layout;
        int64_t strides[RANK];
        plan_random(&plan, 4);
        const int64_t unit = random_below(2) ? (int64_t)plan.dtype->size : 3;
        for (int axis = 0; axis < RANK; axis++)
            strides[axis] = ((int64_t)random_below(41) - 20) * unit;
        const bool accepted = layout_create(&layout, &plan, strides, &error);
        assert_int_equal(accepted, !overlaps(&plan, strides));
        if (accepted) {
            check_fill(*state, &plan, &layout, strides);
            filled++;
        } else {
            assert_non_null(strstr(error.detail, "overlap"));
            refused++;
        }
    }
    assert_true(filled > 500 && refused > 500);
}

static void vast_views_are_judged_without_a_walk(void **state)
{
    (void)state;
    struct plan plan;
    struct layout layout;
    plan_query(&plan, "shape=1e6,1e6,1e3");
    assert_false(layout_create(&layout, &plan, (int64_t[]){0, 0, 0}, &error));
    assert_false(layout_create(&layout, &plan, (int64_t[]){4, 4, 4}, &error));
    assert_false(layout_create(&layout, &plan, (int64_t[]){INT64_MIN, 4000, 4}, &error));
    assert_true(layout_create(&layout, &plan, (int64_t[]){4, 4000000, 4000000000000}, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_are_filled_and_their_gaps_are_not),
        cmocka_unit_test(a_plan_follows_a_transposed_array),
        cmocka_unit_test(any_strides_are_refused_just_if_they_overlap),
        cmocka_unit_test(vast_views_are_judged_without_a_walk),
    };
    return cmocka_run_group_tests(tests, open_engine, close_engine);
}
