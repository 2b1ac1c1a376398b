/* Reads a file on a disk, and compares it with the bytes that it should have. Any number of threads
 * may use one at once. */
#pragma once

#include <sys/stat.h>

#include "client/disk/producer.h"

/* With only `fd` set, reads go through the page cache as usual. */
struct disk_file {
    int fd;
    bool is_direct;
};

/* Makes reads come from the storage: the page cache may have the right bytes long after the disk
 * has lost them. The file is flushed and dropped from the cache, which keeps the kernel's
 * read-ahead. If pages stay, as mapped ones do, the descriptor is reopened with O_DIRECT. `found`
 * is its fstat. */
void disk_file_bypass_cache(struct disk_file *disk, const struct stat *found);
/* As read_fully. */
ssize_t disk_file_read(const struct disk_file *disk, void *out, size_t length, uint64_t offset);

enum comparison {
    BYTES_EQUAL,
    BYTES_DIFFER,
    BYTES_UNREADABLE, /* see errno, which is ENODATA if the file ends too soon */
};
/* Reads as many bytes as `expected` has into `found`, and compares them. */
enum comparison disk_file_compare(const struct disk_file *disk, uint64_t offset,
                                  struct span expected, uint8_t *found);
/* Sets whether the first `length` bytes, which is not 0, are the producer's. An unreadable file
 * differs. Fails only if the producer does. */
bool disk_file_starts_with(const struct disk_file *disk, const struct producer *producer,
                           uint64_t length, bool *is_equal, struct error *error);
