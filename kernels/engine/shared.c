#include "kernels/engine/shared.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/engine/reader.h"

#define WRITE_BYTES ((size_t)256 << 10)

bool shared_create(struct device *device, struct shared *shared, struct error *error)
{
    shared->fd = -1;
    return shared->bytes == 0 || device->backend->share(device, shared, error);
}

static bool write_all(struct reader *reader, int fd, uint8_t *scratch, size_t capacity,
                      struct error *error)
{
    while (reader->position < reader->end) {
        const off_t offset = (off_t)reader->position;
        struct span span;
        if (!reader_next(reader, scratch, capacity, &span, error))
            return false;
        const ssize_t written = pwrite(fd, span.data, span.length, offset);
        if (written != (ssize_t)span.length)
            return fail(error, STATUS_BUSY, "cannot make a shared buffer: %s",
                        strerror(written < 0 ? errno : ENOSPC));
    }
    return true;
}

/* Writing a memfd's new pages is more than twice as fast as faulting them in, and where memory runs
 * out it fails with an error. */
static bool fill_fresh(int fd, struct tensor *tensor, uint64_t offset, uint64_t length,
                       struct error *error)
{
    const size_t capacity = min_u64(length, WRITE_BYTES);
    uint8_t *scratch = malloc(capacity);
    if (!scratch)
        return fail_memory(error);
    struct reader reader;
    reader_open(&reader, tensor, offset, length);
    const bool ok = write_all(&reader, fd, scratch, capacity, error);
    reader_close(&reader);
    free(scratch);
    return ok;
}

bool shared_fill(struct shared *shared, struct tensor *tensor, uint64_t offset, uint64_t length,
                 struct error *error)
{
    if (shared->fd >= 0)
        return fill_fresh(shared->fd, tensor, offset, length, error);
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
