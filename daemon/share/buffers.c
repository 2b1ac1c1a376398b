#include "daemon/share/share.h"

#include <inttypes.h>
#include <stdlib.h>

static bool reserve(struct server *server, const struct device *device, uint64_t bytes,
                    struct error *error)
{
    _Atomic uint64_t *used = server_shared_bytes(server, device);
    const uint64_t budget = server_budget(server, device);
    if (bytes > budget)
        return fail(error, STATUS_INVALID,
                    "the buffer needs %s of %s, and --max-shared-bytes allows %" PRIu64,
                    bytes_digits(bytes).text, device->name, budget);
    uint64_t before = *used;
    do {
        if (bytes > budget - before)
            return fail(error, STATUS_BUSY,
                        "the buffer needs %s of %s, and only %" PRIu64
                        " of --max-shared-bytes are free; release a buffer first",
                        bytes_digits(bytes).text, device->name, budget - before);
    } while (!atomic_compare_exchange_weak(used, &before, before + bytes));
    return true;
}

bool budget_allocate(struct server *server, struct device *device, struct shared *shared,
                     struct error *error)
{
    if (!reserve(server, device, device_pages(device, shared->bytes), error))
        return false;
    if (shared_create(device, shared, error))
        return true;
    *server_shared_bytes(server, device) -= device_pages(device, shared->bytes);
    return false;
}

void budget_free(struct server *server, struct shared *shared)
{
    shared_destroy(shared);
    *server_shared_bytes(server, shared->device) -= device_pages(shared->device, shared->bytes);
}

static struct shared_buffer *create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error)
{
    static _Atomic uint64_t last_id;
    struct shared_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        fail_memory(error);
        return NULL;
    }
    *buffer = (struct shared_buffer){.id = ++last_id, .device = device, .shared.bytes = bytes};
    if (budget_allocate(server, device, &buffer->shared, error))
        return buffer;
    free(buffer);
    return NULL;
}

struct shared_buffer *buffer_create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error)
{
    struct shared_buffer *buffer = NULL;
    if (server->buffer_count++ < MAX_BUFFERS)
        buffer = create(server, device, bytes, error);
    else
        fail(error, STATUS_BUSY, "%d buffers are shared already; release one first", MAX_BUFFERS);
    if (!buffer)
        server->buffer_count--;
    return buffer;
}

void buffer_destroy(struct server *server, struct shared_buffer *buffer)
{
    copy_release(buffer->copy);
    budget_free(server, &buffer->shared);
    server->buffer_count--;
    free(buffer);
}
