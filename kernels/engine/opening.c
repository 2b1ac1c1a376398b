/* How devices join an engine. */
#include <string.h>

#include "kernels/base/default_env.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cuda/cuda.h"
#include "kernels/engine/engine.h"
#include "kernels/engine/self_test.h"

atomic_bool cuda_has_started;

/* Self-tests the device, and adds it or closes it. Accepts NULL, for a failure to open. */
static bool admit(struct engine *engine, struct device *device, struct error *error)
{
    if (!device)
        return false;
    device->log = engine->options.log;
    if (!device_self_test(device, error)) {
        device_close(device);
        return false;
    }
    device->passed_self_test = true;
    engine->devices[engine->device_count] = device;
    engine->device_count++; /* only now may another thread see it */
    return true;
}

bool engine_open_cpu(struct engine *engine, struct error *error)
{
    const struct isa *named = engine->options.isa;
    if (named && !isa_usable(named))
        return fail(error, STATUS_UNAVAILABLE, "this processor has no %s", named->name);
    if (named)
        return admit(engine, cpu_open(named, engine->threads, error), error);
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        if (admit(engine, cpu_open(isa, engine->threads, error), error))
            return true;
        log_message(&engine->options.log, "%s is disabled: %s", isa->name, error->detail);
    }
    return false;
}

static int count_gpus(struct engine *engine)
{
    const int count = cuda_count(&engine->no_gpu);
    if (count > 0)
        cuda_has_started = true;
    return count < MAX_GPUS ? count : MAX_GPUS;
}

static bool open_gpu(struct engine *engine, int ordinal, struct error *error)
{
    if (admit(engine, cuda_open(ordinal, error), error))
        return true;
    if (engine->options.is_service) /* a context takes hundreds of MiB */
        cuda_reset(ordinal);
    return false;
}

/* Looks at the GPUs without making a context on any. */
static bool find_ordinal(const struct device_choice *choice, int count, int *ordinal,
                         struct error *error)
{
    if (!choice->has_uuid) {
        *ordinal = choice->ordinal;
        return *ordinal < count ||
               fail(error, STATUS_UNAVAILABLE, "the last GPU here is cuda:%d", count - 1);
    }
    for (*ordinal = 0; *ordinal < count; ++*ordinal) {
        struct gpu_facts facts;
        if (!cuda_describe(*ordinal, &facts, error))
            return false;
        if (memcmp(facts.uuid, choice->uuid, UUID_BYTES) == 0)
            return true;
    }
    return fail(error, STATUS_UNAVAILABLE, "no GPU here has that UUID");
}

static bool open_named_gpus(struct engine *engine, int count, struct error *error)
{
    for (size_t k = 0; k < engine->options.devices.count; k++) {
        const struct device_choice *choice = &engine->options.devices.gpus[k];
        int ordinal = 0;
        if (engine_find_gpu(engine, choice))
            continue; /* named twice */
        if (!find_ordinal(choice, count, &ordinal, error) || !open_gpu(engine, ordinal, error))
            return error_add_context(error, "cannot use %s", device_text(choice).text);
    }
    return true;
}

/* `is_asked_for` if the user wants some GPU, and does not merely allow one. */
static bool open_unnamed_gpu(struct engine *engine, int ordinal, bool is_asked_for,
                             struct error *error)
{
    struct gpu_facts facts;
    engine->uses[ordinal] = GPU_UNUSABLE;
    if (!cuda_describe(ordinal, &facts, error))
        return false;
    if (facts.exclusive && !is_asked_for) {
        engine->uses[ordinal] = GPU_EXCLUSIVE;
        return fail(error, STATUS_UNAVAILABLE,
                    "in its compute mode, using it would lock out every other process; to use it "
                    "all the same, name it in --device");
    }
    if (!open_gpu(engine, ordinal, error))
        return false;
    engine->uses[ordinal] = facts.exclusive ? GPU_EXCLUSIVE : GPU_FOR_ANYONE;
    return true;
}

/* Whether a service should stop, and be started again, for this failure of a GPU. */
static bool calls_for_restart(const struct engine_options *options, const struct error *cause,
                              struct error *error)
{
    if (!options->is_service || cause->status == STATUS_UNAVAILABLE)
        return false;
    fail(error, cause->status, "%s; start again once that is over, or leave GPUs out with --device",
         cause->detail);
    return true;
}

bool engine_open_gpus(struct engine *engine, struct error *error)
{
    const struct engine_options *options = &engine->options;
    const struct device_list *list = &options->devices;
    struct error *cause = &engine->no_gpu;
    if (list->kind == DEVICE_CPU) {
        fail(cause, STATUS_UNAVAILABLE, "--device cpu keeps to the CPU");
        return true;
    }
    const int count = count_gpus(engine);
    if (count == 0 && calls_for_restart(options, cause, error))
        return false;
    if (count > 0 && list->count > 0)
        return open_named_gpus(engine, count, error);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (open_unnamed_gpu(engine, ordinal, list->kind == DEVICE_CUDA, cause))
            continue;
        if (calls_for_restart(options, cause, error))
            return false;
        log_message(&options->log, "cuda:%d is disabled: %s", ordinal, cause->detail);
    }
    const bool needs_gpu = list->kind == DEVICE_CUDA || list->count > 0;
    if (needs_gpu && engine->device_count == 1)
        return fail(error, STATUS_UNAVAILABLE, "no usable CUDA device: %s", cause->detail);
    return true;
}

static struct device *open_chosen_late(struct engine *engine, const struct device_choice *choice,
                                       int count, struct error *cause)
{
    int ordinal = 0;
    if (!engine_find_gpu(engine, choice) && find_ordinal(choice, count, &ordinal, cause))
        open_gpu(engine, ordinal, cause);
    return engine_find_gpu(engine, choice);
}

/* The first usable GPU by ordinal, even if another is open: some generators' bytes depend on the
 * GPU. */
static struct device *open_first_late(struct engine *engine, int count, bool is_asked_for)
{
    for (int ordinal = 0; ordinal < count; ordinal++) {
        const struct device_choice choice = {.kind = DEVICE_CUDA, .ordinal = ordinal};
        if (engine->uses[ordinal] == GPU_UNUSABLE ||
            (engine->uses[ordinal] == GPU_EXCLUSIVE && !is_asked_for))
            continue;
        if (engine_find_gpu(engine, &choice) ||
            open_unnamed_gpu(engine, ordinal, is_asked_for, &engine->no_gpu))
            return engine_find_gpu(engine, &choice);
        log_message(&engine->options.log, "cuda:%d is disabled: %s", ordinal,
                    engine->no_gpu.detail);
    }
    return NULL;
}

struct device *engine_open_gpu_late(struct engine *engine, const struct device_choice *choice,
                                    struct error *cause)
{
    const struct host_modes host = default_env_enter(); /* loading the driver may change them */
    pthread_mutex_lock(&engine->opening);
    const int count = count_gpus(engine);
    struct device *gpu = NULL;
    if (count > 0 && names_one_gpu(choice)) {
        gpu = open_chosen_late(engine, choice, count, cause);
    } else {
        gpu = open_first_late(engine, count, choice->kind == DEVICE_CUDA);
        *cause = engine->no_gpu;
    }
    pthread_mutex_unlock(&engine->opening);
    default_env_leave(&host);
    return gpu;
}
