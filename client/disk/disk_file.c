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

#include "kernels/base/io.h"

#define DIRECT_ALIGNMENT 4096
#define DIRECT_BYTES ((size_t)260 << 10) /* a chunk of 256 KiB at any offset */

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

void disk_file_bypass_cache(struct disk_file *disk, const struct stat *found)
{
    const int fd = disk->fd;
    struct statfs system;
    if (S_ISREG(found->st_mode) && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC)
        return; /* there the cache is the storage */
    sync_file_range(
        fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    if (!has_cached_pages(fd, (uint64_t)found->st_size))
        return;
    /* F_SETFL would also change the file for the process that gave it as standard input. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    const int direct = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    if (direct < 0)
        return;
    disk->is_direct = dup3(direct, fd, O_CLOEXEC) >= 0;
    close(direct);
}

/* O_DIRECT reads whole blocks into aligned memory. */
static ssize_t read_direct(int fd, uint8_t *out, size_t length, uint64_t offset)
{
    alignas(DIRECT_ALIGNMENT) uint8_t blocks[DIRECT_BYTES];
    size_t done = 0;
    while (done < length) {
        const size_t skipped = (offset + done) % DIRECT_ALIGNMENT;
        const size_t covering =
            (skipped + length - done + DIRECT_ALIGNMENT - 1) / DIRECT_ALIGNMENT * DIRECT_ALIGNMENT;
        const ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, blocks, min_u64(covering, sizeof blocks), (off_t)(offset + done - skipped)));
        if (got < 0)
            return -1;
        if ((size_t)got <= skipped)
            break;
        const size_t step = min_u64(length - done, (size_t)got - skipped);
        memcpy(out + done, blocks + skipped, step);
        done += step;
    }
    return (ssize_t)done;
}

ssize_t disk_file_read(const struct disk_file *disk, void *out, size_t length, uint64_t offset)
{
    if (disk->is_direct)
        return read_direct(disk->fd, out, length, offset);
    return read_fully(disk->fd, out, length, (off_t)offset);
}

enum comparison disk_file_compare(const struct disk_file *disk, uint64_t offset,
                                  struct span expected, uint8_t *found)
{
    const ssize_t got = disk_file_read(disk, found, expected.length, offset);
    if (got != (ssize_t)expected.length) {
        if (got >= 0)
            errno = ENODATA;
        return BYTES_UNREADABLE;
    }
    return memcmp(expected.data, found, expected.length) == 0 ? BYTES_EQUAL : BYTES_DIFFER;
}

struct prefix {
    const struct disk_file *disk;
    uint64_t offset, length;
    bool differs;
};

/* Stops the producer once the answer is known. */
static bool compare_next(void *context, const uint8_t *data, size_t length, struct error *error)
{
    uint8_t found[64 << 10];
    struct prefix *prefix = context;
    (void)error;
    length = min_u64(length, prefix->length - prefix->offset);
    for (size_t done = 0; done < length && !prefix->differs; done += sizeof found) {
        const struct span expected = {data + done, min_u64(length - done, sizeof found)};
        prefix->differs =
            disk_file_compare(prefix->disk, prefix->offset + done, expected, found) != BYTES_EQUAL;
    }
    prefix->offset += length;
    return !prefix->differs && prefix->offset < prefix->length;
}

bool disk_file_starts_with(const struct disk_file *disk, const struct producer *producer,
                           uint64_t length, bool *is_equal, struct error *error)
{
    struct prefix prefix = {.disk = disk, .length = length};
    produce(producer, compare_next, &prefix, error);
    *is_equal = !prefix.differs && prefix.offset == length;
    return *is_equal || prefix.differs;
}
