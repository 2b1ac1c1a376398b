/* Reads a byte range of a tensor in order, while its device works ahead. */
#pragma once

#include "kernels/engine/tensor.h"

#define MAX_LOOK_AHEAD 32

struct span {
    const uint8_t *data;
    size_t length;
};

/* A tensor's output as rows, of which the caller will use only the starts. */
struct ragged_rows {
    uint64_t pitch; /* in bytes */
    uint64_t (*used_bytes)(const void *context, uint64_t row);
    const void *context;
};

/* For one thread at a time, and not for use across a fork. The tensor outlives it. */
struct reader {
    struct tensor *tensor;
    struct device *device;  /* the tensor's, or the GPU that `auto` chose for this read */
    uint64_t position, end; /* bytes of the output */
    /* May be set after reader_open. The bytes of the gaps can then be anything. */
    const struct ragged_rows *rows;
    /* Slabs in flight, oldest first. They follow each other, and begin at or before `position`. */
    struct slab *slabs[MAX_LOOK_AHEAD];
    size_t slab_count;
    bool oldest_ready;
};

/* Chooses the device, but takes nothing from it until the first read. Under `auto`, a costly range
 * comes from a GPU (engine_gpu_for_read). If that GPU fails, the CPU makes the rest. */
void reader_open(struct reader *reader, struct tensor *tensor, uint64_t offset, uint64_t length);
/* Gives the next bytes: at least 1 and at most `capacity`, or none at the end. They are in
 * `scratch` or in a slab, and stay there until the next call. */
bool reader_next(struct reader *reader, uint8_t *scratch, size_t capacity, struct span *span,
                 struct error *error);
/* Goes forward to a position, or to the end. The tensor must have random access. */
void reader_skip(struct reader *reader, uint64_t position);
/* Accepts a zeroed reader. */
void reader_close(struct reader *reader);

/* Takes the bytes that lie at `offset` in a tensor's output. */
typedef bool span_sink(void *context, uint64_t offset, struct span span, struct error *error);
/* Passes a range to `sink`, in order, in spans of at most `capacity` bytes. */
bool tensor_stream(struct tensor *tensor, uint64_t offset, uint64_t length, size_t capacity,
                   span_sink *sink, void *context, struct error *error);
