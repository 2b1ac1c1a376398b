/* One of a recipe's own files, as it was when it was first read. Its outputs give those bytes or
 * fail, whatever becomes of the file: a small one is kept in memory, and each block of a larger one
 * is checked against its hash whenever it is read again. */
#pragma once

#include "proto/formats/file.h"

/* Set the first two, and zero the rest. It owns all that it points to. */
struct own_file {
    char *name;
    char *resolved; /* as resolve_within gives it */
    uint64_t size;
    struct hash128 identity; /* of the bytes alone */
    char *bytes;             /* NULL unless it is kept */
    struct hash128 *block_hashes;
    size_t held_bytes; /* of memory, which the job that read it was charged */
};

/* Reads the open file, up to `size` bytes. */
bool own_file_read(struct own_file *file, int fd, uint64_t size, bool is_kept, struct error *error);
/* It touches the disk only once it is read. */
struct file *own_file_output(const struct own_file *file, struct error *error);
void own_file_free(struct own_file *file);

/* Reads `*length` bytes from an offset, or fewer if the file ends, and sets how many. */
bool read_at(int fd, const char *name, uint64_t offset, char *out, size_t *length,
             struct error *error);
