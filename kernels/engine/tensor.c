#include "kernels/engine/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/default_env.h"
#include "kernels/core/generator.h"
#include "kernels/cpu/cpu.h"

static const struct sequence *sequence_of(const struct plan *plan)
{
    return plan->spec.generator->sequence;
}

static bool prepare(const struct plan *plan, struct error *error)
{
    if (!sequence_of(plan) || !sequence_of(plan)->prepare)
        return true;
    const struct host_modes host = default_env_enter(); /* loading a library may change them */
    const bool ok = sequence_of(plan)->prepare(error);
    default_env_leave(&host);
    return ok;
}

/* Creates what the tensor keeps between fills: a sequence's state, or a cache of maxima. */
static bool open_state(struct tensor *tensor, struct error *error)
{
    struct plan *plan = &tensor->plan;
    if (!sequence_of(plan))
        return tensor->device->gpu || cache_attach(plan, error);
    tensor->state = sequence_of(plan)->open(plan, tensor->device, error);
    return tensor->state != NULL;
}

static struct tensor *create(struct device *device, const struct plan *plan, struct error *error)
{
    struct tensor *tensor = malloc(sizeof *tensor);
    if (!tensor) {
        fail_memory(error);
        return NULL;
    }
    tensor->plan = *plan;
    tensor->plan.quant.cache = NULL; /* the plan may be another tensor's */
    tensor->plan.quant.table = NULL;
    tensor->device = device;
    tensor->engine = NULL;
    tensor->state = NULL;
    if (open_state(tensor, error))
        return tensor;
    free(tensor);
    return NULL;
}

struct tensor *tensor_open(struct engine *engine, const struct plan *plan, enum purpose purpose,
                           struct error *error)
{
    if (!prepare(plan, error))
        return NULL;
    struct device *device = engine_pick(engine, plan, purpose, error);
    struct tensor *tensor = device ? create(device, plan, error) : NULL;
    if (tensor)
        tensor->engine = engine;
    return tensor;
}

struct tensor *tensor_open_on(struct device *device, const struct plan *plan, struct error *error)
{
    return prepare(plan, error) ? create(device, plan, error) : NULL;
}

void tensor_close(struct tensor *tensor)
{
    if (!tensor)
        return;
    if (tensor->state)
        sequence_of(&tensor->plan)->close(tensor->state);
    cache_detach(&tensor->plan);
    scale_table_release(tensor->plan.quant.table);
    free(tensor);
}

static bool fill_part_of_element(struct tensor *tensor, uint64_t offset, size_t length,
                                 uint8_t *out, struct error *error)
{
    const size_t size = tensor->plan.dtype->size;
    uint8_t element[MAX_ELEMENT_BYTES];
    if (!tensor->device->backend->fill(tensor->device, &tensor->plan, offset / size, 1, element,
                                       error))
        return false;
    memcpy(out, element + offset % size, length);
    return true;
}

/* A back end makes whole elements, so a cut element at either end goes through a buffer. */
static bool fill_host(struct tensor *tensor, uint64_t offset, uint64_t length, uint8_t *out,
                      struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    const size_t head = min_u64(length, (size - offset % size) % size);
    const size_t tail = (length - head) % size;
    const uint64_t body = length - head - tail;
    if (head > 0 && !fill_part_of_element(tensor, offset, head, out, error))
        return false;
    if (body > 0 && !device->backend->fill(device, &tensor->plan, (offset + head) / size,
                                           body / size, out + head, error))
        return false;
    return tail == 0 ||
           fill_part_of_element(tensor, offset + head + body, tail, out + head + body, error);
}

/* A sequence works on the engine's own streams, so it first waits for the caller's stream. */
static bool fill_sequence(struct tensor *tensor, uint64_t offset, uint64_t length,
                          const struct target *target, struct error *error)
{
    struct device *device = tensor->device;
    if (target->kind == TARGET_DEVICE_STREAM &&
        !device->gpu->synchronize(device, target->stream, error))
        return false;
    const struct host_modes host = default_env_enter();
    const bool ok = sequence_of(&tensor->plan)->fill(tensor->state, offset, length, target, error);
    default_env_leave(&host);
    return ok;
}

bool tensor_check_target(const struct tensor *tensor, const struct target *target, uint64_t length,
                         struct error *error)
{
    struct device *device = tensor->device;
    if (target->kind != TARGET_HOST && !device->gpu)
        return fail_key(error, "device", "a tensor on the CPU cannot fill a GPU's memory");
    if (device->inherited)
        return fail_inherited(error);
    if (target->kind != TARGET_DEVICE_STREAM || length == 0)
        return true;
    return device->gpu->check(device, target, length, tensor->state != NULL, error);
}

bool tensor_fill(struct tensor *tensor, uint64_t offset, uint64_t length,
                 const struct target *target, struct error *error)
{
    struct device *device = tensor->device;
    const uint64_t bytes = tensor->plan.bytes;
    if (offset > bytes || length > bytes - offset)
        return fail(error, STATUS_INVALID,
                    "%" PRIu64 " bytes from byte %" PRIu64
                    " do not lie within the tensor's %" PRIu64,
                    length, offset, bytes);
    if (!tensor_check_target(tensor, target, length, error))
        return false;
    if (length == 0)
        return true;
    if (!job_is_wanted(error))
        return false;

    bool ok = false;
    device->fills_begun++;
    if (tensor->state)
        ok = fill_sequence(tensor, offset, length, target, error);
    else if (target->kind == TARGET_HOST)
        ok = fill_host(tensor, offset, length, target->memory, error);
    else
        ok = device->gpu->launch(device, &tensor->plan, offset, length, target, error);
    return device_fill_ended(device, length, ok);
}

bool tensor_read(struct tensor *tensor, uint64_t offset, uint64_t length, void *out,
                 struct error *error)
{
    const struct target target = {.kind = TARGET_HOST, .memory = out};
    return tensor_fill(tensor, offset, length, &target, error);
}

bool tensor_can_start(const struct tensor *tensor, uint64_t offset, struct error *error)
{
    const struct plan *plan = &tensor->plan;
    return !tensor->state || !sequence_of(plan)->can_start ||
           sequence_of(plan)->can_start(plan, offset / plan->dtype->size, "generator", error);
}

bool tensor_has_random_access(const struct tensor *tensor)
{
    return !tensor->state;
}
