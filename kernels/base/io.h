/* Reads and writes that go on after a short count or a signal. Both leave errno set on failure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* In place of an offset: the descriptor's own position, as a pipe needs. */
#define IO_SEQUENTIAL ((off_t)-1)

/* The count of bytes read, which is less than `length` only at the end of the file; or -1. */
ssize_t read_fully(int fd, void *out, size_t length, off_t offset);
bool write_fully(int fd, const void *bytes, size_t length, off_t offset);
