/* Where a field's samples lie in a tar or Parquet file, when they differ in length.
 *
 * Lengths are shuffled within windows of samples: docs/definitions.md. Every whole window has the
 * same lengths, so finding any sample takes one window's shuffle, however long the file is. */
#pragma once

#include "proto/formats/jpeg.h"
#include "proto/formats/segment.h"

#define WINDOW_SAMPLES 1024

/* What a file makes of a field's tensor. A sample's length is the extent of its first axis, a
 * JPEG's height, or 1 for a scalar. */
struct sample_form {
    uint64_t min_length, max_length;
    uint64_t seed;           /* of the shuffle */
    uint64_t pitch;          /* the tensor's bytes for each sample */
    uint64_t unit_bytes;     /* and for each unit of length, unless it is a JPEG */
    const struct jpeg *jpeg; /* or NULL. If set, the tensor is the random bytes of the scans */
};

static inline bool is_ragged(const struct sample_form *form)
{
    return form->min_length < form->max_length;
}

/* How many of its bytes in the tensor a sample uses. */
static inline uint64_t used_bytes(const struct sample_form *form, uint64_t length)
{
    return form->jpeg ? jpeg_scan_bytes(form->jpeg, length) : length * form->unit_bytes;
}

/* Sums over some samples. */
struct totals {
    uint64_t bytes; /* in the file */
    uint64_t length;
    uint64_t empty; /* samples of length 0 */
};

/* One field's samples in a file. A format sets the first three members, and calls samples_measure.
 */
struct samples {
    const struct sample_form *form;
    uint64_t count;
    /* The file's bytes for a sample. */
    uint64_t (*file_bytes)(const struct samples *samples, uint64_t length);

    size_t window_number;         /* in an open file, if the field is ragged */
    struct totals each;           /* if the field is not ragged */
    struct totals window, entire; /* of a whole window and of the file, if the field is ragged */
};

/* A ragged field's latest shuffle. */
struct window {
    uint64_t end; /* the sample after its last; 0 before the first shuffle */
    struct totals before[WINDOW_SAMPLES + 1];
};

/* What an open file of a dataset remembers between its segments. */
struct open_samples {
    uint64_t first;             /* the number in the dataset of the file's first sample */
    void *place;                /* the layout's place_bytes, zeroed at first */
    struct window windows[][2]; /* for each ragged field, the reader's and the look-ahead's */
};

/* Returns the bytes of all the samples, and counts a ragged field in *window_count. The other
 * functions need those bytes to be under 2^64. */
uint128 samples_measure(struct samples *samples, size_t *window_count);

/* Of the file's first `count` samples. It shuffles only if `count` lies inside a window. */
struct totals totals_before(const struct samples *samples, struct open_samples *open,
                            uint64_t count);
struct totals totals_of(const struct samples *samples, struct open_samples *open, uint64_t first,
                        uint64_t count);

/* used_bytes for a sample of the dataset that lies ahead of the reader. */
uint64_t used_bytes_ahead(const struct samples *samples, struct open_samples *open,
                          uint64_t sample);

/* The last of `count` ascending offsets that is at most `position`; the first must be. It tries
 * multiples of falling powers of two, so it looks inside only one window. */
uint64_t find_start(uint64_t count, uint64_t position,
                    uint64_t (*start_of)(const void *context, uint64_t number),
                    const void *context);

/* Some bytes of one sample in a field's tensor, and what the reader wants. */
struct sample_read {
    size_t field;
    uint64_t sample, length;
    uint64_t at;     /* in the sample */
    uint64_t wanted; /* bytes of the file from here on */
    uint64_t stride; /* about how many of those each further sample takes */
    uint64_t end;    /* the sample up to which the tensor may be computed ahead */
};
struct segment sample_segment(const struct samples *samples, const struct sample_read *read);
