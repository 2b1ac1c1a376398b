/* The start-up self-test leaves nothing out, and finds a fault that all of a process's code shares.
 */
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cpu/quant/operations.h"
#include "kernels/cuda/cuda.h"
#include "kernels/cuda/gpu.h"
#include "kernels/engine/self_test.h"
#include "tests/support/support.h"

static struct program programs[256];

static int plan_self_tests(void **state)
{
    (void)state;
    for (size_t k = 0; k < self_test_count; k++) {
        struct plan plan;
        struct error error;
        if (k == COUNT_OF(programs) || !self_test_plan(&self_tests[k], &plan, &error))
            return 1;
        programs[k] = plan.program;
    }
    return 0;
}

/* DRAW_COUNT or STORE_COUNT stands for any. */
static bool is_tested(enum draw draw, enum store store)
{
    for (size_t k = 0; k < self_test_count; k++)
        if ((draw == DRAW_COUNT || programs[k].draw == draw) &&
            (store == STORE_COUNT || programs[k].store == store))
            return true;
#define NAME_OF(id, ...) [id] = #id,
    static const char *const draws[] = {DRAWS(NAME_OF)[DRAW_COUNT] = "any draw"};
    static const char *const stores[] = {STORES(NAME_OF)[STORE_COUNT] = "any store"};
    print_error("no self-test has %s with %s\n", draws[draw], stores[store]);
    return false;
}

static void it_has_every_draw_store_and_packing_kernel(void **state)
{
    (void)state;
    for (enum draw draw = 0; draw < DRAW_COUNT; draw++)
        if (draw_kernels[draw].general) /* the others only feed these */
            assert_true(is_tested(draw, STORE_COUNT));
    for (enum store store = 0; store < STORE_COUNT; store++)
        assert_true(is_tested(DRAW_COUNT, store));
    for (const struct packing_kernel *row = packing_kernels; row->kernel; row++)
        assert_true(is_tested(row->draw, row->store));
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(cudaLaunchKernel) __real_cudaLaunchKernel, __wrap_cudaLaunchKernel;

static const void *launched[1024];
static size_t launch_count;

cudaError_t __wrap_cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                                    size_t shared_bytes, cudaStream_t stream)
{
    assert_true(launch_count < COUNT_OF(launched));
    launched[launch_count++] = kernel;
    return __real_cudaLaunchKernel(kernel, blocks, threads, arguments, shared_bytes, stream);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool was_launched(cuda_kernel kernel)
{
    for (size_t k = 0; k < launch_count; k++)
        if (launched[k] == __extension__(const void *) kernel)
            return true;
    return false;
}

static void it_launches_every_kernel_of_the_layers(void **state)
{
    (void)state;
    struct error error;
    struct device *gpu = cuda_open(0, &error);
    assert_true(gpu && device_self_test(gpu, &error));
    device_close(gpu);
    for (size_t k = 0; k < QUANT_KERNEL_COUNT; k++)
        assert_true(was_launched(quant_kernels[k]));
    assert_true(was_launched(overlay_kernel) && was_launched(triangle_kernel));
}

static bool passes(const struct stages *stages, struct error *error)
{
    struct device *device = cpu_open(&(struct isa){.name = "wrong", .stages = stages}, 1, error);
    const bool ok = device_self_test(device, error);
    device_close(device);
    return ok;
}

static void a_wrong_store_is_found_out(void **state)
{
    (void)state;
    struct stages wrong = scalar_stages;
    struct error error;
    assert_true(passes(&wrong, &error));
    wrong.stores[STORE_E5M2] = wrong.stores[STORE_E4M3];
    assert_false(passes(&wrong, &error));
    assert_non_null(strstr(error.detail, "float8_e5m2"));
}

static size_t wrong_screen(const struct program *p, uint64_t first, size_t count, uint32_t limit,
                           uint32_t passed[SCREENED_GROUPS])
{
    return scalar_stages.quant->screen(p, first, count, limit, passed) / 2;
}

static void a_wrong_screen_is_found_out(void **state)
{
    (void)state;
    struct quant_operations operations = *scalar_stages.quant;
    struct stages wrong = scalar_stages;
    struct error error;
    operations.screen = wrong_screen;
    wrong.quant = &operations;
    assert_false(passes(&wrong, &error));
}

static source_fn *right_source;

static void wrong_source(const struct program *p, const struct groups *groups, size_t count,
                         uint8_t *out)
{
    right_source(p, groups, count, out);
    for (size_t at = 0; at < count * GROUP_BYTES; at++)
        out[at] ^= 0x11;
}

static void a_fault_in_any_draw_is_found_out(void **state)
{
    (void)state;
    struct error error;
    for (enum draw draw = 0; draw < DRAW_COUNT; draw++) {
        struct stages wrong = scalar_stages;
        source_fn **source = wrong.fused[draw] ? &wrong.fused[draw] : &wrong.draws[draw].source;
        right_source = *source;
        *source = wrong_source;
        if (draw_kernels[draw].general)
            assert_false(passes(&wrong, &error));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_has_every_draw_store_and_packing_kernel),
        cmocka_unit_test(it_launches_every_kernel_of_the_layers),
        cmocka_unit_test(a_wrong_store_is_found_out),
        cmocka_unit_test(a_wrong_screen_is_found_out),
        cmocka_unit_test(a_fault_in_any_draw_is_found_out),
    };
    return cmocka_run_group_tests(tests, plan_self_tests, NULL);
}
