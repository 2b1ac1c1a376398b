/* What a dataset and its formats know of each other. A format only says what lies at each position
 * of a file: bytes of its own, or bytes of a field. dataset_output.c does the reading. */
#pragma once

#include "proto/folders/dataset/dataset.h"

#define MAX_FIELD_NAME_BYTES 64
#define MAX_DATASET_FILE_BYTES ((uint64_t)1 << 62)
#define PIECE_ROOM_BYTES ((size_t)64 << 10)

struct field {
    char name[MAX_FIELD_NAME_BYTES + 1];
    struct plan plan; /* of all samples: [samples, ...shape] */
    uint64_t sample_bytes;
    struct hash128 identity;
    bool needs_device; /* it names one, or its bytes depend on it */
};

/* One result of dataset_allocate. */
struct dataset_block {
    struct dataset_block *previous;
    max_align_t bytes[];
};

struct dataset {
    struct folder folder;
    const struct dataset_format *format;
    uint64_t samples, per_file;
    struct field **fields; /* by name */
    size_t field_count;
    bool needs_device;       /* some field does */
    const void *full_layout; /* the format's, of a file with per_file samples */
    const void *last_layout; /* and of the last file */
    struct dataset_block *last_block;
};

struct dataset_file {
    const struct dataset *dataset;
    const void *layout;
    uint64_t first_sample, samples;
    size_t field; /* which one, if each has files of its own */
};

/* How a file stores a field's elements. */
enum coding {
    CODING_AS_IS,
    CODING_WIDENED, /* from 16 bits to 32 */
    CODING_PACKED,  /* eight bools to a byte, the first in the lowest bit; zeros fill the last */
};

/* What a file holds from some position on. */
struct piece {
    const uint8_t *bytes; /* the format's own; if NULL, those of a field */
    uint64_t length;      /* at least 1; of a field, before any coding */

    size_t field;
    uint64_t offset; /* in the field's tensor */
    /* How far the field is worth making in one go. Its next pieces carry on from this one, and
     * reach this offset unless the reading ends first. */
    uint64_t stop;
    enum coding coding;
    unsigned skipped; /* coded bytes of the first element that lie before the position */
};

/* The part of a file that is still to be read. */
struct file_range {
    uint64_t position, end;
};

struct dataset_format {
    const char *name, *aliases, *extension, *media_type;
    bool has_file_per_field;
    bool interleaves_fields; /* a reader goes back and forth between them */
    bool takes_metadata;
    /* Refuses a field that the format cannot hold. NULL if it holds any. */
    bool (*check)(const struct field *field, struct error *error);
    /* All that files of so many samples have in common, in memory from dataset_allocate; or NULL.
     * The fields together are under 2^63 bytes. */
    const void *(*lay_out)(struct dataset *dataset, uint64_t samples, const char *metadata,
                           struct error *error);
    uint64_t (*size)(const struct dataset_file *file);
    /* It may make its bytes in `room`, which has PIECE_ROOM_BYTES. */
    struct piece (*piece)(const struct dataset_file *file, struct file_range range, uint8_t *room);
};

extern const struct dataset_format dataset_tar, dataset_parquet, dataset_safetensors, dataset_npy,
    dataset_raw;

#define DATASET_FORMAT_COUNT 5
extern const struct dataset_format *const dataset_formats[DATASET_FORMAT_COUNT];

/* Zeroed memory that is charged for and lasts as long as the dataset; or NULL. */
void *dataset_allocate(struct dataset *dataset, size_t bytes, struct error *error);
/* Moves a finished buffer's bytes to such memory. It frees them even if it fails. */
bool dataset_keep(struct dataset *dataset, struct buffer *buffer, struct span *kept,
                  struct error *error);
/* Each refuses a size past its limit: of one file, and of all. */
bool dataset_check_file_size(uint128 bytes, struct error *error);
bool dataset_check_size(uint128 bytes, struct error *error);

/* Puts the field's name before the error. Returns false. */
bool error_add_field(struct error *error, const struct field *field);
/* The field's plan, cut down to so many samples. It is only good for writing headers. */
struct plan field_header_plan(const struct field *field, uint64_t samples);

/* The rest of some bytes, from `offset`. */
static inline struct piece piece_from(const uint8_t *bytes, uint64_t length, uint64_t offset)
{
    return (struct piece){.bytes = bytes + offset, .length = length - offset};
}
