/* Shared buffers, within each device's budget. */
#pragma once

#include <sys/queue.h>

#include "daemon/core/server.h"
#include "kernels/engine/shared.h"

struct shared_buffer {
    uint64_t id; /* never used twice */
    struct device *device;
    struct shared shared; /* no memory if it is empty */
    LIST_ENTRY(shared_buffer) link;
};

/* Not yet filled. */
struct shared_buffer *buffer_create(struct server *server, struct device *device, uint64_t bytes,
                                    struct error *error);
/* Gives up if the work is no longer wanted. */
bool buffer_fill(struct shared_buffer *buffer, struct tensor *tensor, struct error *error);
void buffer_destroy(struct server *server, struct shared_buffer *buffer);
