#include "client/disk/disk_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "kernels/core/plan.h"

#define DIRECT_ALIGNMENT 4096
#define DIRECT_BYTES ((size_t)260 << 10) /* a piece of 256 KiB at any offset */

/* Of a file that the user neither owns nor may write, Linux says that every page is cached. */
static bool has_cached_pages(int fd, uint64_t size)
{
    unsigned char pages[16384];
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), window = sizeof pages * page_bytes;
    for (uint64_t offset = 0; offset < size; offset += window) {
        const size_t length = min_u64(window, size - offset);
        void *mapping = mmap(NULL, length, PROT_NONE, MAP_SHARED, fd, (off_t)offset);
        if (mapping == MAP_FAILED)
            return false;
        const bool is_known = mincore(mapping, length, pages) == 0;
        munmap(mapping, length);
        for (size_t k = 0; is_known && k * page_bytes < length; k++)
            if (pages[k] & 1)
                return true;
    }
    return false;
}

struct disk_file disk_file_open(int fd, const struct stat *file)
{
    struct disk_file disk = {.fd = fd};
    struct statfs system;
    if (S_ISREG(file->st_mode) && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC)
        return disk; /* there the cache is the storage */
    sync_file_range(
        fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (has_cached_pages(fd, (uint64_t)file->st_size)) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        disk.direct_fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
        disk.is_direct = disk.direct_fd >= 0;
    }
    return disk;
}

void disk_file_close(struct disk_file *disk)
{
    if (disk->is_direct)
        close(disk->direct_fd);
    disk->is_direct = false;
}

/* O_DIRECT reads whole blocks into aligned memory. */
static ssize_t read_direct(int fd, void *out, size_t length, uint64_t offset)
{
    alignas(DIRECT_ALIGNMENT) uint8_t blocks[DIRECT_BYTES];
    const size_t skipped = offset % DIRECT_ALIGNMENT;
    const size_t covering =
        (skipped + length + DIRECT_ALIGNMENT - 1) / DIRECT_ALIGNMENT * DIRECT_ALIGNMENT;
    const ssize_t got =
        pread(fd, blocks, min_u64(covering, sizeof blocks), (off_t)(offset - skipped));
    if (got <= (ssize_t)skipped)
        return got < 0 ? got : 0;
    length = min_u64(length, (size_t)got - skipped);
    memcpy(out, blocks + skipped, length);
    return (ssize_t)length;
}

ssize_t disk_file_read(const struct disk_file *disk, void *out, size_t length, uint64_t offset)
{
    size_t done = 0;
    while (done < length) {
        uint8_t *rest = (uint8_t *)out + done;
        const ssize_t got = disk->is_direct
                                ? read_direct(disk->direct_fd, rest, length - done, offset + done)
                                : pread(disk->fd, rest, length - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}
