#include "client/engine/process.h"

#include <stdlib.h>

#include "proto/spec/canonical.h"
#include "proto/spec/engine_words.h"
#include "proto/spec/text.h"

/* Atomic, since a fork could leave a lock held. */
static _Atomic(struct engine *) shared_engine;

/* NULL if the variable is unset or blank. */
static const char *setting(const char *name)
{
    const char *value = getenv(name);
    if (!value || text_trim(text_of(value)).length == 0)
        return NULL;
    return value;
}

static bool read_options(struct engine_options *options, struct error *error)
{
    const char *threads = setting("TENSORWELL_THREADS");
    const char *isa = setting("TENSORWELL_CPU_ISA");
    if (threads && !parse_threads(threads, &options->threads, error))
        return error_add_context(error, "TENSORWELL_THREADS");
    if (isa && !parse_isa(isa, &options->isa, error))
        return error_add_context(error, "TENSORWELL_CPU_ISA");
    return true;
}

static struct engine *process_engine(struct error *error)
{
    struct engine *open = shared_engine;
    if (open)
        return open;

    struct engine_options options = {0};
    if (!read_options(&options, error))
        return NULL;
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine) {
        fail_memory(error);
        return NULL;
    }
    if (engine_open(engine, &options, error) &&
        atomic_compare_exchange_strong(&shared_engine, &open, engine))
        return engine;
    /* Opening failed, or another thread was first and its engine is now in `open`. */
    engine_close(engine);
    free(engine);
    return open;
}

static struct tensor *refuse_device(const struct device_choice *named, int gpu, struct error *error)
{
    fail_key(error, "device", "is %s, but the destination is on cuda:%d", device_text(named).text,
             gpu);
    return NULL;
}

static struct tensor *open_on_gpu(struct engine *engine, const struct plan *plan, int gpu,
                                  struct error *error)
{
    const struct device_choice *named = &plan->spec.device;
    const bool names_another = names_one_gpu(named) && !named->has_uuid && named->ordinal != gpu;
    if (named->kind == DEVICE_CPU || names_another)
        return refuse_device(named, gpu, error);

    struct plan placed = *plan;
    placed.spec.device = (struct device_choice){.kind = DEVICE_CUDA, .ordinal = gpu};
    struct tensor *tensor = tensor_open(engine, &placed, FOR_KEEPING, error);
    if (tensor && named->has_uuid && !device_matches(tensor->device, named)) {
        tensor_close(tensor);
        return refuse_device(named, gpu, error);
    }
    return tensor;
}

struct tensor *process_open_tensor(const struct plan *plan, int gpu, struct error *error)
{
    struct engine *engine = process_engine(error);
    if (!engine)
        return NULL;
    if (gpu != HOST_MEMORY)
        return open_on_gpu(engine, plan, gpu, error);
    if (plan->spec.device.kind == DEVICE_AUTO)
        return tensor_open_on(engine->devices[0], plan, error);
    return tensor_open(engine, plan, FOR_STREAMING, error);
}

char *process_url(const struct request *request, const struct plan *plan, struct error *error)
{
    const struct digits device = device_text(&plan->spec.device);
    const bool names_device = plan->spec.device.kind != DEVICE_AUTO;
    return canonical_url(request, plan, names_device ? device.text : NULL, error);
}
