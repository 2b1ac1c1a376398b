/* A file or standard input, read once from start to end. */
#pragma once

#include "client/disk/disk_file.h"
#include "proto/formats/stored_format.h"

struct input {
    const char *name;
    struct disk_file file;
    uint64_t position;
    bool is_seekable;
    uint64_t start, size; /* if it is: the offset of position 0, and the bytes from there */
    char prefix[STORED_PREFIX_BYTES]; /* looked at when it opens, and read again like the rest */
    size_t prefix_length;
};

/* "-" is standard input. The file becomes one of the command's inputs: see disk/inputs.h. */
bool input_open(struct input *input, const char *path, struct error *error);
/* The same, but the bytes come from the storage, and not from the page cache. */
bool input_open_stored(struct input *input, const char *path, struct error *error);
/* *got is less than `length` only at the end. */
bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error);
/* Passes over up to `length` bytes. */
bool input_skip(struct input *input, uint64_t length, struct error *error);
/* The whole header of a file in that format, to be freed. A damaged one is STATUS_INVALID. */
char *input_header(struct input *input, enum format format, size_t *length, struct error *error);
void input_close(struct input *input); /* accepts a zeroed one */

/* The format that a path's extension names, or FORMAT_COUNT. */
enum format format_of_path(const char *path);
