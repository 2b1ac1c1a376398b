/* Shared host memory. A memfd reserves nothing and has no size limit, so running out means the OOM
 * killer: what is free has to be checked first. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/base/host.h"
#include "kernels/base/io.h"
#include "kernels/cpu/cpu.h"

#define CHECKED_BYTES ((uint64_t)16 << 20) /* less is not worth a look at /proc */
#define UNMAP_BYTES ((uint64_t)1 << 30)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif

static bool fail_system(struct error *error)
{
    return fail(error, STATUS_BUSY, "cannot make a shared buffer: %s", strerror(errno));
}

bool memfd_share(struct device *device, struct shared *shared, struct error *error)
{
    const uint64_t available =
        shared->bytes >= CHECKED_BYTES ? host_memory_available() : UINT64_MAX;
    if (shared->bytes > available / 8 * 7)
        return fail(error, STATUS_BUSY, "the host has only %" PRIu64 " bytes of memory available",
                    available);
    void *memory = MAP_FAILED;
    /* Unsealed, a client could shrink it and give the daemon SIGBUS. */
    const int seals = F_SEAL_SHRINK | F_SEAL_GROW | (shared->will_freeze ? 0 : F_SEAL_SEAL);
    shared->fd = memfd_create("tensorwell", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (shared->fd >= 0 && ftruncate(shared->fd, (off_t)shared->bytes) == 0 &&
        fcntl(shared->fd, F_ADD_SEALS, seals) == 0)
        memory = mmap(NULL, shared->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, 0);
    if (memory == MAP_FAILED) {
        fail_system(error);
        memfd_unshare(device, shared);
        return false;
    }
    shared->memory = memory;
    return true;
}

/* Unlike a page fault, this fails rather than raise SIGBUS. */
static bool populate(const struct shared *shared, uint64_t offset, size_t length)
{
    const uint64_t lead = offset % shared->device->page_bytes;
    return madvise(shared->memory + offset - lead, lead + length, MADV_POPULATE_WRITE) == 0;
}

/* Writing new pages is twice as fast as mapping them, but the kernel lets only one thread write to
 * a file at a time. So the other threads go through the mapping. */
bool memfd_write(struct shared *shared, uint64_t offset, const void *data, size_t length,
                 struct error *error)
{
    if (length == 0)
        return true;
    const bool has_turn = !atomic_exchange(&shared->is_being_written, true);
    if (!has_turn && populate(shared, offset, length)) {
        memcpy(shared->memory + offset, data, length);
        return true;
    }
    const bool ok = write_fully(shared->fd, data, length, (off_t)offset) || fail_system(error);
    if (has_turn)
        shared->is_being_written = false;
    return ok;
}

/* The seal is refused while a writable mapping exists. The mapping goes in steps, since no other
 * thread can map memory during one. */
bool memfd_freeze(struct shared *shared, struct error *error)
{
    for (uint64_t at = 0; at < shared->bytes; at += UNMAP_BYTES)
        munmap(shared->memory + at, min_u64(UNMAP_BYTES, shared->bytes - at));
    shared->memory = NULL;
    return fcntl(shared->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL) == 0 || fail_system(error);
}

void memfd_unshare(struct device *device, struct shared *shared)
{
    (void)device;
    if (shared->memory)
        munmap(shared->memory, shared->bytes);
    if (shared->fd >= 0)
        close(shared->fd);
}
