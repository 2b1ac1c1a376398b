#include "kernels/engine/shared.h"

#include <errno.h>
#include <string.h>

#include "kernels/base/io.h"
#include "kernels/engine/reader.h"

#define WRITE_BYTES ((size_t)256 << 10)

bool shared_create(struct device *device, struct shared *shared, struct error *error)
{
    shared->fd = -1;
    return shared->bytes == 0 || device->backend->share(device, shared, error);
}

/* Writing a memfd's new pages is more than twice as fast as faulting them in, and where memory runs
 * out it fails with an error. */
static bool write_span(void *context, uint64_t offset, struct span span, struct error *error)
{
    const struct shared *shared = context;
    return write_fully(shared->fd, span.data, span.length, (off_t)offset) ||
           fail(error, STATUS_BUSY, "cannot make a shared buffer: %s", strerror(errno));
}

bool shared_fill(struct shared *shared, struct tensor *tensor, uint64_t offset, uint64_t length,
                 struct error *error)
{
    if (shared->fd >= 0)
        return tensor_stream(tensor, offset, length, WRITE_BYTES, write_span, shared, error);
    const struct target target = {
        .kind = tensor->device->gpu ? TARGET_DEVICE : TARGET_HOST,
        .memory = shared->memory + offset,
    };
    return tensor_fill(tensor, offset, length, &target, error);
}

void shared_destroy(struct device *device, struct shared *shared)
{
    if (shared->bytes > 0)
        device->backend->unshare(device, shared);
}
