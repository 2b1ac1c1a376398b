/* The functions of tensorwell_engine.h. */
#pragma GCC visibility push(default)
#include "client/engine/tensorwell_engine.h"
#pragma GCC visibility pop

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/engine/process.h"
#include "proto/spec/form.h"
#include "proto/spec/warnings.h"

struct tw_tensor {
    struct plan plan;
    tw_description description;
    char *url;
    char warning[MAX_SPEC_WARNING_BYTES];
    /* For host memory, then for each GPU's. One is opened at its first fill and then kept, so that
     * a sequence goes on where it stopped. */
    _Atomic(struct tensor *) fillers[1 + MAX_GPUS];
};

static _Thread_local struct error last_error;

const char *tw_engine_error_message(void)
{
    return last_error.detail;
}

const char *tw_engine_error_field(void)
{
    return last_error.field;
}

const char *tw_engine_version(void)
{
    return TENSORWELL_VERSION;
}

static tw_engine_status report(const struct error *error)
{
    last_error = *error;
    switch (error->status) {
    case STATUS_UNAVAILABLE:
        return TW_ENGINE_ERROR_UNAVAILABLE;
    case STATUS_BUSY:
        return TW_ENGINE_ERROR_BUSY;
    case STATUS_INTERNAL:
        return TW_ENGINE_ERROR_SYSTEM;
    default:
        return TW_ENGINE_ERROR_SPEC;
    }
}

static tw_engine_status report_null(const char *argument)
{
    fail(&last_error, STATUS_INVALID, "the argument '%s' is NULL", argument);
    return TW_ENGINE_ERROR_ARGUMENT;
}

static bool plan_and_describe(tw_tensor *tensor, const char *spec, struct error *error)
{
    struct request request = {0};
    struct plan *plan = &tensor->plan;
    if (!decode_form(&request, text_of(spec), error) || !request_plan(&request, plan, error))
        return false;

    /* A saved URL may name a format, but a fill writes the elements alone. */
    request.format = FORMAT_RAW;
    tensor->url = process_url(&request, plan, error);
    if (!tensor->url)
        return false;
    tensor->description = (tw_description){
        .rank = (uint32_t)plan->rank,
        .column_major = plan->spec.column_major,
        .shape = plan->shape,
        .dtype = plan->dtype->name,
        .element_bytes = plan->dtype->size,
        .bytes = plan->bytes,
        .seed = plan->spec.seed,
        .url = tensor->url,
    };
    if (spec_warning(&request, plan, tensor->warning))
        tensor->description.warning = tensor->warning;
    return true;
}

tw_engine_status tw_tensor_open(const char *spec, tw_tensor **tensor)
{
    if (!tensor)
        return report_null("tensor");
    *tensor = NULL;
    if (!spec)
        return report_null("spec");

    struct error error;
    tw_tensor *opened = calloc(1, sizeof *opened);
    if (!opened) {
        fail_memory(&error);
        return report(&error);
    }
    if (!plan_and_describe(opened, spec, &error)) {
        tw_tensor_close(opened);
        return report(&error);
    }
    *tensor = opened;
    return TW_ENGINE_OK;
}

const tw_description *tw_tensor_describe(const tw_tensor *tensor)
{
    return tensor ? &tensor->description : NULL;
}

void tw_tensor_close(tw_tensor *tensor)
{
    if (!tensor)
        return;
    for (size_t k = 0; k < COUNT_OF(tensor->fillers); k++)
        tensor_close(tensor->fillers[k]);
    free(tensor->url);
    free(tensor);
}

static struct tensor *filler_for(tw_tensor *tensor, int gpu, struct error *error)
{
    _Atomic(struct tensor *) *slot = &tensor->fillers[gpu - HOST_MEMORY];
    struct tensor *kept = *slot;
    if (kept)
        return kept;
    struct tensor *opened = process_open_tensor(&tensor->plan, gpu, error);
    if (!opened || atomic_compare_exchange_strong(slot, &kept, opened))
        return opened;
    tensor_close(opened); /* another thread was first */
    return kept;
}

static tw_engine_status fill(tw_tensor *tensor, uint64_t offset, uint64_t length, int gpu,
                             const struct target *target)
{
    if (!tensor)
        return report_null("tensor");
    const uint64_t bytes = tensor->plan.bytes;
    if (offset > bytes || length > bytes - offset) {
        fail(&last_error, STATUS_INVALID,
             "%" PRIu64 " bytes from byte %" PRIu64 " do not lie within the tensor's %" PRIu64,
             length, offset, bytes);
        return TW_ENGINE_ERROR_ARGUMENT;
    }
    if (length == 0)
        return TW_ENGINE_OK;
    if (!target->memory)
        return report_null("out");

    struct error error;
    struct tensor *filler = filler_for(tensor, gpu, &error);
    if (filler && tensor_fill(filler, offset, length, target, &error))
        return TW_ENGINE_OK;
    const tw_engine_status status = report(&error);
    return strcmp(error.field, "out") == 0 ? TW_ENGINE_ERROR_ARGUMENT : status;
}

tw_engine_status tw_tensor_fill(tw_tensor *tensor, uint64_t offset, uint64_t length, void *out)
{
    const struct target target = {.kind = TARGET_HOST, .memory = out};
    return fill(tensor, offset, length, HOST_MEMORY, &target);
}

tw_engine_status tw_tensor_fill_gpu(tw_tensor *tensor, uint64_t offset, uint64_t length, void *out,
                                    int gpu, void *stream)
{
    if (gpu < 0 || gpu >= MAX_GPUS) {
        fail(&last_error, STATUS_INVALID, "the argument 'gpu' is %d, and must be from 0 to %d", gpu,
             MAX_GPUS - 1);
        return TW_ENGINE_ERROR_ARGUMENT;
    }
    const struct target target = {.kind = TARGET_DEVICE_STREAM, .memory = out, .stream = stream};
    return fill(tensor, offset, length, gpu, &target);
}
