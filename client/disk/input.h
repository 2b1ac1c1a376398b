/* The files that a command reads. For the main thread. */
#pragma once

#include "client/disk/disk_file.h"
#include "client/disk/paths.h"
#include "proto/formats/stored.h"

/* Protects a file from the writer. Inputs are known by inode, and so under any name. "-" is
 * standard input, and a folder stands for itself and its files. A path that is NULL or leads
 * nowhere is ignored. */
bool inputs_add(const char *path, struct error *error);
/* Protects a manifest, or a recipe with the subfolders that it includes, which may be NULL. */
bool inputs_add_manifest(const char *path, const char **subfolders, struct error *error);
bool inputs_include(const struct stat *file);
/* The refusal to replace or remove an input. Returns false. */
bool fail_input(const char *name, struct error *error);

/* A file or standard input, read once from start to end. */
struct input {
    const char *name;
    struct disk_file file;
    uint64_t position;
    bool is_seekable;
    uint64_t start, size; /* if seekable: the offset of position 0, and the bytes from there */
    char prefix[STORED_PREFIX_BYTES]; /* read on opening, and given again by input_read */
    size_t prefix_length;

    struct text header;           /* once input_read_header has succeeded */
    struct safetensors_list list; /* likewise, for safetensors */
};

enum input_mode {
    FROM_CACHE,
    FROM_STORAGE
};

/* "-" is standard input. It calls inputs_add. input_close is due even after a failure. */
bool input_open(struct input *input, const char *path, enum input_mode mode, struct error *error);
/* *got is less than `length` only at the end. */
bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error);
/* Skips up to `length` bytes. */
bool input_skip(struct input *input, uint64_t length, struct error *error);
/* A damaged header is STATUS_INVALID. */
bool input_read_header(struct input *input, enum format format, struct error *error);
void input_close(struct input *input); /* zeroes it, and accepts a zeroed input */
