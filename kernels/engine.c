#include "kernels/engine.h"

#include <err.h>
#include <sched.h>

#include "kernels/cpu/cpu.h"
#include "kernels/cuda/cuda.h"
#include "kernels/curand/library.h"
#include "kernels/generators/generator.h"

/* Below this, a launch and a copy cost more than the CPU's whole fill. */
#define GPU_WORTHWHILE_BYTES ((uint64_t)256 << 10)

static unsigned available_cores(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (unsigned)CPU_COUNT(&set) : 1;
}

static bool admit(struct engine *engine, struct device *device, struct error *error)
{
    if (!device || !device_prove(device, error)) {
        device_close(device);
        return false;
    }
    engine->devices[engine->device_count++] = device;
    return true;
}

static bool open_cpu(struct engine *engine, const struct isa *named, struct error *error)
{
    if (named && !isa_usable(named))
        return fail(error, STATUS_UNAVAILABLE, "this processor has no %s", named->name);
    if (named)
        return admit(engine, cpu_open(named, engine->threads, error), error);
    for (const struct isa *isa = isas; isa < isas + ISA_COUNT; isa++) {
        if (!isa_usable(isa))
            continue;
        if (admit(engine, cpu_open(isa, engine->threads, error), error))
            return true;
        warnx("%s is disabled: %s", isa->name, error->detail);
    }
    return false;
}

static bool open_gpus(struct engine *engine, struct error *error)
{
    const struct device_choice choice = engine->preference;
    const bool only_one = choice.kind == DEVICE_CUDA && choice.ordinal >= 0;
    if (choice.kind == DEVICE_CPU) {
        fail(&engine->no_gpu, STATUS_UNAVAILABLE, "--device cpu keeps to the CPU");
        return true;
    }
    int count = cuda_count(&engine->no_gpu);
    if (only_one && count > 0 && choice.ordinal >= count)
        fail(&engine->no_gpu, STATUS_UNAVAILABLE, "the last GPU here is cuda:%d", count - 1);
    for (int ordinal = 0; ordinal < count && ordinal < MAX_GPUS; ordinal++)
        if ((!only_one || ordinal == choice.ordinal) &&
            !admit(engine, cuda_open(ordinal, &engine->no_gpu), &engine->no_gpu))
            warnx("cuda:%d is disabled: %s", ordinal, engine->no_gpu.detail);
    if (choice.kind == DEVICE_CUDA && engine->device_count == 1)
        return fail(error, STATUS_UNAVAILABLE, "no usable CUDA device: %s", engine->no_gpu.detail);
    return true;
}

bool engine_open(struct engine *engine, const struct engine_options *options, struct error *error)
{
    *engine = (struct engine){
        .preference = options->device,
        .threads = options->threads ? options->threads : available_cores(),
    };
    return open_cpu(engine, options->isa, error) && open_gpus(engine, error);
}

void engine_close(struct engine *engine)
{
    while (engine->device_count > 0)
        device_close(engine->devices[--engine->device_count]);
}

static struct device *pick_gpu(struct engine *engine, int ordinal, struct error *error)
{
    const size_t gpus = engine->device_count - 1;
    if (ordinal < 0 && gpus > 0)
        return engine->devices[1 + atomic_fetch_add(&engine->turn, 1) % gpus];
    for (size_t k = 1; k <= gpus; k++)
        if (engine->devices[k]->id.ordinal == ordinal)
            return engine->devices[k];
    if (gpus == 0)
        fail_key(error, "device", "no usable CUDA device: %s", engine->no_gpu.detail);
    else
        fail_key(error, "device", "there is no cuda:%d here, only ", ordinal);
    for (size_t k = 1; k <= gpus; k++)
        error_list(error, engine->devices[k]->name);
    error->status = STATUS_UNAVAILABLE;
    return NULL;
}

struct device *engine_pick(struct engine *engine, const struct plan *plan, uint64_t bytes,
                           struct error *error)
{
    struct device_choice choice = plan->spec.device;
    if (plan->spec.generator->curand_type) { /* its values depend on the device: no taking turns */
        if (!curand_load(error))
            return NULL;
        if (choice.kind == DEVICE_AUTO || (choice.kind == DEVICE_CUDA && choice.ordinal < 0))
            choice = engine->device_count > 1 ? engine->devices[1]->id : choice;
    }
    if (choice.kind == DEVICE_CUDA)
        return pick_gpu(engine, choice.ordinal, error);
    bool gpu_is_better = engine->preference.kind == DEVICE_CUDA || bytes >= GPU_WORTHWHILE_BYTES;
    if (choice.kind == DEVICE_AUTO && engine->device_count > 1 && gpu_is_better)
        return pick_gpu(engine, -1, error);
    return engine->devices[0];
}

const struct device *engine_lost_device(const struct engine *engine)
{
    for (size_t k = 0; k < engine->device_count; k++)
        if (engine->devices[k]->lost)
            return engine->devices[k];
    return NULL;
}
