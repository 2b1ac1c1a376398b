#include "kernels/engine/engine.h"

#include "kernels/base/host.h"
#include "kernels/core/generator.h"
#include "kernels/cpu/cpu.h"

/* A CPU thread makes about 10 GB/s at cost 1, so from this cost it is slower than a connection. */
#define GPU_MIN_COST 8
/* In bytes times cost. The CPU finishes less work than this before a busy GPU may have started. */
#define GPU_MIN_WORK ((uint64_t)64 << 20)

static pthread_mutex_t engines_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, engine) engines;
static bool lost_cuda_in_fork;

static void lock_engines(void)
{
    pthread_mutex_lock(&engines_lock);
}

static void unlock_engines(void)
{
    pthread_mutex_unlock(&engines_lock);
}

/* In a forked child. The other threads are gone, and whatever they held would stay held. */
static void recover_engines(void)
{
    lost_cuda_in_fork = cuda_has_started;
    for (struct engine *engine = LIST_FIRST(&engines); engine; engine = LIST_NEXT(engine, link)) {
        pthread_mutex_init(&engine->opening, NULL);
        for (size_t k = 0; k < engine->device_count; k++)
            engine->devices[k]->backend->after_fork(engine->devices[k]);
    }
    unlock_engines();
}

static void watch_forks(void)
{
    pthread_atfork(lock_engines, unlock_engines, recover_engines);
}

bool fail_inherited(struct error *error)
{
    fail_key(error, "device",
             "CUDA was started before this process was forked, and does not survive that; start "
             "the process by spawning, or use device=cpu");
    error->status = STATUS_UNAVAILABLE;
    return false;
}

bool engine_open(struct engine *engine, const struct engine_options *options, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const bool is_plain_auto = options->devices.kind == DEVICE_AUTO && options->devices.count == 0;
    *engine = (struct engine){
        .options = *options,
        .threads = options->threads ? options->threads : host_cores(),
        .opens_late = is_plain_auto && !options->is_service,
        .opening = PTHREAD_MUTEX_INITIALIZER,
    };
    scale_store_init(&engine->scales);
    if (!engine_open_cpu(engine, error))
        return false;
    pthread_once(&once, watch_forks);
    lock_engines();
    LIST_INSERT_HEAD(&engines, engine, link);
    unlock_engines();

    if (options->is_service && !cpu_start_workers(engine->devices[0], error))
        return false;
    return engine->opens_late || engine_open_gpus(engine, error);
}

void engine_close(struct engine *engine)
{
    if (engine->device_count == 0)
        return;
    lock_engines();
    LIST_REMOVE(engine, link);
    unlock_engines();
    scale_store_destroy(&engine->scales);
    while (engine->device_count > 0)
        device_close(engine->devices[--engine->device_count]);
}

struct device *engine_find_gpu(const struct engine *engine, const struct device_choice *choice)
{
    for (size_t k = 1; k < engine->device_count; k++)
        if (device_matches(engine->devices[k], choice))
            return engine->devices[k];
    return NULL;
}

static struct device *refuse_gpu(const struct engine *engine, const struct device_choice *choice,
                                 const struct error *cause, struct error *error)
{
    if (engine->opens_late || engine->device_count == 1) {
        fail_key(error, "device", "no usable CUDA device: %s", cause->detail);
    } else {
        fail_key(error, "device", "there is no %s here, only ", device_text(choice).text);
        for (size_t k = 1; k < engine->device_count; k++)
            error_list(error, engine->devices[k]->name);
    }
    error->status = STATUS_UNAVAILABLE;
    return NULL;
}

static struct device *next_gpu(struct engine *engine)
{
    const size_t picked = atomic_fetch_add(&engine->gpus_picked, 1);
    return engine->devices[1 + picked % (engine->device_count - 1)];
}

static struct device *pick_open_gpu(struct engine *engine, const struct plan *plan)
{
    const struct device_choice *choice = &plan->spec.device;
    struct device *first = engine_find_gpu(engine, choice);
    if (!first || names_one_gpu(choice) || plan->spec.generator->depends_on_device)
        return first;
    return next_gpu(engine);
}

struct device *engine_pick(struct engine *engine, const struct plan *plan, enum purpose purpose,
                           struct error *error)
{
    const struct device_choice *choice = &plan->spec.device;
    const bool prefers_gpu = purpose == FOR_KEEPING || plan->spec.generator->depends_on_device ||
                             engine->options.devices.kind == DEVICE_CUDA;
    if (choice->kind == DEVICE_CPU || (choice->kind == DEVICE_AUTO && !prefers_gpu))
        return engine->devices[0];

    /* Where the parent had GPUs, `auto` must not quietly give the CPU's bytes in their place. */
    if (lost_cuda_in_fork && engine->options.devices.kind != DEVICE_CPU) {
        fail_inherited(error);
        return NULL;
    }
    struct error cause = {0};
    struct device *gpu = NULL;
    if (engine->opens_late) {
        gpu = engine_open_gpu_late(engine, choice, &cause);
    } else {
        gpu = pick_open_gpu(engine, plan);
        cause = engine->no_gpu;
    }
    if (gpu)
        return gpu;
    if (choice->kind == DEVICE_AUTO)
        return engine->devices[0];
    return refuse_gpu(engine, choice, &cause, error);
}

struct device *engine_gpu_for_read(struct engine *engine, const struct plan *plan, uint64_t length)
{
    if (engine->opens_late || engine->device_count == 1 || plan->spec.device.kind != DEVICE_AUTO)
        return NULL;
    if (plan->cost < GPU_MIN_COST || length < GPU_MIN_WORK / plan->cost)
        return NULL;
    struct device *gpu = next_gpu(engine);
    return gpu->lost || gpu->inherited ? NULL : gpu;
}

const struct device *engine_lost_device(const struct engine *engine)
{
    for (size_t k = 0; k < engine->device_count; k++)
        if (engine->devices[k]->lost)
            return engine->devices[k];
    return NULL;
}
