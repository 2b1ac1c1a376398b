#include "daemon/share/share.h"

#include <inttypes.h>
#include <stdlib.h>

/* The bytes filled between two checks that the client is there: some tens of milliseconds at most.
 */
#define CPU_STEP_BYTES ((uint64_t)128 << 20)
#define GPU_STEP_BYTES ((uint64_t)4 << 30)

static bool reserve(struct server *server, const struct device *device, uint64_t bytes,
                    struct error *error)
{
    _Atomic uint64_t *used = server_shared_bytes(server, device);
    const uint64_t budget = server_budget(server, device);
    if (bytes > budget)
        return fail(error, STATUS_INVALID,
                    "the buffer needs %" PRIu64
                    " bytes of %s, and --max-shared-bytes allows %" PRIu64,
                    bytes, device->name, budget);
    uint64_t before = *used;
    do {
        if (bytes > budget - before)
            return fail(error, STATUS_BUSY,
                        "the buffer needs %" PRIu64 " bytes of %s, and only %" PRIu64
                        " of --max-shared-bytes are free; release a buffer first",
                        bytes, device->name, budget - before);
    } while (!atomic_compare_exchange_weak(used, &before, before + bytes));
    if (server->buffer_count++ < MAX_BUFFERS)
        return true;
    server->buffer_count--;
    *used -= bytes;
    return fail(error, STATUS_BUSY, "%d buffers are shared already; release one first",
                MAX_BUFFERS);
}

static void give_back(struct server *server, const struct device *device, uint64_t bytes)
{
    *server_shared_bytes(server, device) -= device_pages(device, bytes);
    server->buffer_count--;
}

struct shared_buffer *buffer_create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error)
{
    static _Atomic uint64_t last_id;
    if (!reserve(server, device, device_pages(device, bytes), error))
        return NULL;
    struct shared_buffer *buffer = malloc(sizeof *buffer);
    if (buffer) {
        *buffer = (struct shared_buffer){.id = ++last_id, .device = device, .shared.bytes = bytes};
        if (shared_create(device, &buffer->shared, error))
            return buffer;
    } else {
        fail_memory(error);
    }
    free(buffer);
    give_back(server, device, bytes);
    return NULL;
}

bool buffer_fill(struct shared_buffer *buffer, struct tensor *tensor, struct error *error)
{
    const uint64_t bytes = tensor->plan.bytes;
    const uint64_t worth = buffer->device->kind == DEVICE_CUDA ? GPU_STEP_BYTES : CPU_STEP_BYTES;
    const uint64_t step = plan_elements_worth(&tensor->plan, worth) * tensor->plan.dtype->size;
    for (uint64_t offset = 0; offset < bytes; offset += step) {
        if (!job_is_wanted(error) ||
            !shared_fill(&buffer->shared, tensor, offset, min_u64(step, bytes - offset), error))
            return false;
    }
    return true;
}

void buffer_destroy(struct server *server, struct shared_buffer *buffer)
{
    shared_destroy(buffer->device, &buffer->shared);
    give_back(server, buffer->device, buffer->shared.bytes);
    free(buffer);
}
