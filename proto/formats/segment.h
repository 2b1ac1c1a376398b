/* What a kind of file supplies. A file is a list of segments: its kind only says what lies at each
 * offset, and file_reader.c does all the reading. */
#pragma once

#include "proto/formats/file.h"
#include "proto/formats/stored.h"

#define SEGMENT_SCRATCH_BYTES ((size_t)64 << 10)

/* How a file stores a tensor's elements. */
enum coding {
    CODING_NONE,
    CODING_WIDENED, /* from 16 bits to 32 */
    CODING_PACKED,  /* eight bools to a byte, the first in the lowest bit; zeros fill the last */
    CODING_RUNS,    /* each bool as a run of one, in Parquet's RLE: the byte 2, and the bool */
    CODING_JPEG,    /* random bytes, masked into a JPEG's scan */
};

/* What a file holds from some offset on. */
struct segment {
    enum {
        SEGMENT_BYTES,
        SEGMENT_ZEROS,
        SEGMENT_TENSOR
    } kind;
    uint64_t length; /* at least 1; of a tensor, before any coding */
    const uint8_t *bytes;

    /* SEGMENT_TENSOR: */
    size_t tensor;   /* its number in the file */
    uint64_t offset; /* in the tensor, as `stop` and `limit` are */
    /* How far to compute the tensor in one go: about where the query ends in it. */
    uint64_t stop;
    /* In an interleaved file, the end of the file's range of the tensor, which is closed there. */
    uint64_t limit;
    /* Of a field that is laid out sample by sample, or NULL. Ragged samples leave gaps. */
    const struct samples *samples;
    enum coding coding;
    unsigned skipped; /* coded bytes of the first element that lie before the query's offset */
};

struct segment_query {
    uint64_t offset, end; /* of the file's bytes that are still to be read; never equal */
    uint8_t *scratch;     /* SEGMENT_SCRATCH_BYTES for the segment's bytes, if it is interleaved */
    struct open_samples *samples; /* the file's own */
};

struct file_kind {
    struct segment (*segment_at)(const struct file *file, const struct segment_query *query);
    /* These are for the segments of tensors. open_tensor is not needed with file->tensor. */
    struct tensor *(*open_tensor)(const struct file *file, size_t number, struct error *error);
    struct stored_tensor (*describe)(const struct file *file, size_t number);
    /* If the file holds only a range of each tensor, makes a segment's offsets count from the
     * tensor's start. It works in place: copying each segment slows a tar of small samples by a
     * tenth. */
    void (*rebase)(const struct file *file, struct segment *segment);
    /* If the opened tensor is a slice of the described one, an element's index in the latter. */
    uint64_t (*unslice)(const struct file *file, uint64_t element);

    /* In place of all those, for text and for files on the disk: as file_span_at, with a capacity
     * that lies within the file. */
    bool (*span_at)(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                    struct span *span, struct error *error);
    void (*close)(struct file *file); /* frees what the kind's own members hold; may be NULL */
};

/* A kind's own struct of so many bytes, zeroed and seekable; or NULL. */
void *file_create(const struct file_kind *kind, size_t bytes, struct error *error);
void file_reader_close(struct file *file);

/* Call this on each result of segment_at. */
static inline void segment_rebase(const struct file *file, struct segment *segment)
{
    if (segment->kind == SEGMENT_TENSOR && file->kind->rebase)
        file->kind->rebase(file, segment);
}

/* The rest of some bytes, from `offset`. */
static inline struct segment bytes_segment(const void *bytes, uint64_t length, uint64_t offset)
{
    return (struct segment){.bytes = (const uint8_t *)bytes + offset, .length = length - offset};
}

static inline struct segment zeros_segment(uint64_t length)
{
    return (struct segment){.kind = SEGMENT_ZEROS, .length = length};
}

/* How many bytes of the file a segment makes. */
static inline uint64_t coded_length(const struct segment *segment)
{
    if (segment->coding == CODING_PACKED)
        return (segment->length + 7) / 8;
    if (segment->coding == CODING_WIDENED || segment->coding == CODING_RUNS)
        return 2 * segment->length - segment->skipped;
    return segment->length;
}

/* The bytes of a tensor's axes from this one on: with 0 of all, and with 1 of one sample. */
uint64_t bytes_from_axis(const struct stored_tensor *tensor, int axis);
/* A plan's output under a name, which is borrowed. */
struct stored_tensor describe_plan(const struct plan *plan, const char *name);
