/* tensorwell bench */
#include <math.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "kernels/base/clock.h"
#include "kernels/engine/shared.h"
#include "proto/program/log.h"
#include "proto/spec/form.h"
#include "proto/spec/warnings.h"

#define DEFAULT_SHAPE "4096,4096"
#define MAX_CPU_BYTES ((uint64_t)1 << 30)
#define MAX_GPU_BYTES ((uint64_t)4 << 30)
#define MIN_RUNS 3
#define SECONDS 0.5

static void explain(void)
{
    puts(
        "\nFills the same memory again and again, on the device itself, and prints the best rate.\n"
        "Without keys it measures some common specs. The default shape is " DEFAULT_SHAPE ".");
    explain_keys();
    puts("\nExamples:\n"
         "  tensorwell bench\n"
         "  tensorwell bench --device cuda\n"
         "  tensorwell bench dist=normal dtype=bf16 --threads 1");
}

/* Each fill opens the tensor anew, so that a generator with a state pays for making it. */
static bool time_fills(struct device *device, const struct plan *plan, uint64_t bytes,
                       const struct target *target, double *best, struct error *error)
{
    const double stop = seconds_now() + SECONDS;
    *best = INFINITY;
    for (int run = 0; run < MIN_RUNS || seconds_now() < stop; run++) {
        const double start = seconds_now();
        struct tensor *tensor = tensor_open_on(device, plan, error);
        const bool filled = tensor && tensor_fill(tensor, 0, bytes, target, error);
        tensor_close(tensor);
        if (!filled)
            return false;
        *best = fmin(*best, seconds_now() - start);
    }
    return true;
}

static bool time_on_gpu(struct device *gpu, const struct plan *plan, uint64_t bytes, double *best,
                        struct error *error)
{
    struct shared memory = {.bytes = bytes};
    if (!shared_create(gpu, &memory, error))
        return false;
    const struct target target = {.kind = TARGET_DEVICE, .memory = memory.memory};
    const bool ok = time_fills(gpu, plan, bytes, &target, best, error);
    shared_destroy(&memory);
    return ok;
}

static bool time_on_cpu(struct device *cpu, const struct plan *plan, uint64_t bytes, double *best,
                        struct error *error)
{
    const struct target target = {
        .kind = TARGET_HOST,
        .memory = aligned_alloc(cpu->page_bytes, device_pages(cpu, bytes)),
    };
    if (!target.memory)
        return fail_memory(error);
    const bool ok = time_fills(cpu, plan, bytes, &target, best, error);
    free(target.memory);
    return ok;
}

static bool measure(const struct tensor *tensor, const char *label, struct error *error)
{
    struct device *device = tensor->device;
    const struct plan *plan = &tensor->plan;
    const bool on_gpu = device->kind == DEVICE_CUDA;
    const uint64_t bytes =
        min_u64(plan->count, plan_elements_worth(plan, on_gpu ? MAX_GPU_BYTES : MAX_CPU_BYTES)) *
        plan->dtype->size;
    if (bytes == 0)
        return fail_key(error, "shape", "an empty tensor takes no time");
    double best = 0;
    const bool ok = on_gpu ? time_on_gpu(device, plan, bytes, &best, error)
                           : time_on_cpu(device, plan, bytes, &best, error);
    if (!ok)
        return false;
    const double gigabytes_per_s = (double)bytes / best * 1e-9;
    printf("%8.2f GB/s %8.2f G elements/s  %s (%s)  %s\n", gigabytes_per_s,
           gigabytes_per_s / plan->dtype->size, device->name, device->model, label);
    return true;
}

static bool bench(struct engine *engine, struct request *request, const char *label,
                  struct error *error)
{
    struct plan plan;
    if (!request->spec.has_shape && !spec_stop_gives_shape(&request->spec) &&
        !request_set(request, KEY_SHAPE, text_of(DEFAULT_SHAPE), error))
        return false;
    if (!request_plan(request, &plan, error))
        return false;
    spec_warnings(request, &plan, &warning_log);
    struct tensor *tensor = tensor_open(engine, &plan, FOR_STREAMING, error);
    const bool ok = tensor && measure(tensor, label, error);
    tensor_close(tensor);
    return ok;
}

static bool bench_common_specs(struct engine *engine, struct error *error)
{
    static const char *const common[] = {
        "dist=bits",
        "dist=uniform",
        "dist=normal",
        "dist=normal&dtype=bfloat16",
        "dist=normal&dtype=float64",
        "dist=truncated_normal",
        "dist=randint&high=32000",
        "dist=range",
    };
    for (size_t k = 0; k < COUNT_OF(common); k++) {
        struct request request = {0};
        if (!decode_form(&request, text_of(common[k]), error) ||
            !bench(engine, &request, common[k], error))
            return false;
    }
    return true;
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct engine engine;
    struct engine_options options = {0};
    const struct flag flags[] = {ENGINE_FLAGS(options), {0}};
    const int first = command_flags(command, flags, argc, argv);
    struct request request = {0};
    struct error error;
    bool ok = decode_arguments(&request, argc - first, argv + first, NULL, &error) &&
              open_local_engine(&engine, options, &error);
    if (ok && first < argc)
        ok = bench(&engine, &request, "", &error);
    else if (ok)
        ok = bench_common_specs(&engine, &error);
    engine_close(&engine);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command bench_command = {
    .name = "bench",
    .arguments = "KEY=VALUE...",
    .summary = "Measure this machine's fill rate",
    .explain = explain,
    .run = run,
};
