/* Reads a file as its storage holds it. The page cache may have the right bytes long after the disk
 * beneath has lost them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

/* With only `fd` set, reads go through the cache as usual. */
struct disk_file {
    int fd; /* borrowed */
    bool is_direct;
    int direct_fd;
};

/* Writes the file's changed pages and drops it from the cache, so that reads fetch it again, with
 * the kernel's read-ahead. Pages that a process has mapped cannot be dropped; then reads go past
 * the cache. `file` is the descriptor's fstat. */
struct disk_file disk_file_open(int fd, const struct stat *file);
void disk_file_close(struct disk_file *disk);
/* As pread, but short only at the end of the file. Any number of threads may read at once. */
ssize_t disk_file_read(const struct disk_file *disk, void *out, size_t length, uint64_t offset);
