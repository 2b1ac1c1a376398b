#include "client/cli/source.h"

#include <err.h>
#include <inttypes.h>
#include <stdalign.h>

#include "proto/decode.h"

/* CUDA takes some tenths of a second to start, in which the CPU makes this much. */
#define GPU_STARTUP_BYTES ((uint64_t)2 << 30)

bool decode_arguments(struct request *request, int count, char **arguments, struct error *error)
{
    for (int k = 0; k < count; k++)
        if (!decode_pair(request, text_of(arguments[k]), error))
            return false;
    return true;
}

bool open_engine_for(struct engine *engine, struct engine_options options,
                     struct device_choice wanted, uint64_t bytes, struct error *error)
{
    if (options.device.kind == DEVICE_AUTO)
        options.device = wanted;
    if (options.device.kind == DEVICE_AUTO && bytes < GPU_STARTUP_BYTES)
        options.device.kind = DEVICE_CPU;
    return engine_open(engine, &options, error);
}

bool drain(struct output *output, consumer_fn *consume, void *context, struct error *error)
{
    static alignas(64) uint8_t scratch[384 << 10];
    bool ok = output != NULL;
    for (struct span span; ok && output->position < output->end;)
        ok = output_next(output, scratch, sizeof scratch, &span, error) &&
             consume(context, span.data, span.length, error);
    output_destroy(output);
    return ok;
}

bool source_open(struct source *source, struct error *error)
{
    const struct plan *plan = &source->plan;
    if (!request_plan(&source->request, &source->plan, error))
        return false;
    if (source->request.random_seed)
        warnx("seed=%" PRIu64, plan->spec.seed);
    if (!open_engine_for(&source->engine, source->options, plan->spec.device, plan->bytes, error))
        return false;
    source->device = engine_pick(&source->engine, plan, plan->bytes, error);
    struct output *output =
        source->device ? tensor_output(&source->request, plan, source->device, error) : NULL;
    if (!output)
        return false;
    source->size = output->size;
    output_destroy(output);
    return true;
}

bool source_read(struct source *source, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error)
{
    struct output *output = tensor_output(&source->request, &source->plan, source->device, error);
    if (output)
        output_select(output, offset, length);
    return drain(output, consume, context, error);
}

void source_close(struct source *source)
{
    engine_close(&source->engine);
}
