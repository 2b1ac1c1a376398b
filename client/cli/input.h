/* A file or standard input, read once from start to end. */
#pragma once

#include <sys/types.h>

#include "proto/formats/dispatch.h"

struct input {
    FILE *file;
    const char *name;
    uint64_t position;
    char prefix[STORED_PREFIX_BYTES]; /* looked at when it opens, and read again like the rest */
    size_t prefix_length;
};

/* "-" is standard input. */
bool input_open(struct input *input, const char *path, struct error *error);
/* *got is less than `length` only at the end. */
bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error);
/* The bytes that a regular file has left, and the offset of the first; 0 for any other input. */
uint64_t input_extent(const struct input *input, off_t *offset);
/* Passes over up to `length` bytes. */
bool input_skip(struct input *input, uint64_t length, struct error *error);
/* The whole header of a file in that format, to be freed. A damaged one is STATUS_INVALID. */
char *input_header(struct input *input, enum format format, size_t *length, struct error *error);
void input_close(struct input *input);

/* The format that a path's extension names, or FORMAT_COUNT. */
enum format format_of_path(const char *path);
