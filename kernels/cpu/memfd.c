/* Shared host memory. A memfd reserves nothing and has no size limit, so running out means the OOM
 * killer: what is free has to be checked first. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/base/host.h"
#include "kernels/cpu/cpu.h"

#define CHECKED_BYTES ((uint64_t)16 << 20) /* less is not worth a look at /proc */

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

/* The seal is refused while a writable mapping exists. */
bool memfd_freeze(struct shared *shared, struct error *error)
{
    munmap(shared->memory, shared->bytes);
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
