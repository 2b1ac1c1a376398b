/* The table of file formats. A format lays out tensors in a file, for a lone tensor, a shard and a
 * dataset alike. The bytes that it gives are part of the promise: docs/definitions.md. */
#pragma once

#include "kernels/base/arena.h"
#include "proto/formats/samples.h"
#include "proto/spec/format.h"

#define MAX_DATASET_FILE_BYTES ((uint64_t)1 << 62)
#define MAX_FIELD_NAME_BYTES 64

/* The tensors of one file, in the order of their data. Together they are under 2^63 bytes. In a
 * dataset's file, the first axis of each counts the file's samples. */
struct file_contents {
    size_t count;
    /* A name must last as long as the layout. */
    struct stored_tensor (*describe)(const void *context, size_t number);
    /* For a format that interleaves. A form must last as long as the layout. */
    const struct sample_form *(*form_of)(const void *context, size_t number);
    const void *context;
    const char *metadata;     /* the JSON text of safetensors' __metadata__; NULL for the usual */
    uint64_t dataset_samples; /* in all files */
};

/* The first member of each format's own struct. Files with the same contents share one. */
struct file_layout {
    uint64_t size;
    /* The offsets in a tensor count from the file's first sample. */
    struct segment (*segment_at)(const struct file_layout *layout,
                                 const struct segment_query *query);
    /* What a format that interleaves needs in a struct open_samples. */
    size_t place_bytes, window_count;
};

struct file_format {
    const struct format_info *info; /* never NULL */
    const char *extension; /* of a dataset's files. NULL if no dataset can have the format */
    const char *aliases;   /* its other names in a dataset; may be NULL */
    bool holds_one_tensor, takes_column_major, takes_metadata;
    bool sorts_by_width; /* the tensors of wider dtypes come first, so that all are aligned */

    /* Refuses a tensor that the format cannot hold. NULL if it holds any. */
    bool (*check)(const struct stored_tensor *tensor, struct error *error);
    /* For a format that is a header and then each tensor in one segment. It leaves header->data for
     * the caller to free. NULL if there is no header. */
    bool (*write_header)(const struct file_contents *contents, struct buffer *header,
                         struct error *error);
    /* For a format that interleaves its tensors instead. The result is in the arena, or NULL. */
    const struct file_layout *(*lay_out)(const struct file_contents *contents, struct arena *arena,
                                         struct error *error);
};

/* Ends with NULL. */
extern const struct file_format *const file_formats[];
extern const struct file_format tar_format, parquet_format, safetensors_format, npy_format,
    protobuf_format;
/* The row of a format that a request can ask for. */
const struct file_format *file_format_of(enum format format);

/* The layout of every format without a lay_out of its own. */
struct array_layout {
    struct file_layout layout;
    struct span header;
    size_t count;
    const uint64_t *offsets; /* after the header, of each tensor and of the end */
};
struct segment array_segment_at(const struct file_layout *layout,
                                const struct segment_query *query);
/* The result is in the arena, or NULL. */
const struct array_layout *array_lay_out(const struct file_format *format,
                                         const struct file_contents *contents, struct arena *arena,
                                         struct error *error);

/* Refuses a dataset's file of MAX_DATASET_FILE_BYTES or more. */
bool check_dataset_file_size(uint128 bytes, struct error *error);
/* The npy header of a tensor, for the caller to free. */
bool npy_write_header(const struct stored_tensor *tensor, struct buffer *header,
                      struct error *error);
/* Lowers the first extent in such a header, which keeps its length. */
void npy_shorten(uint8_t *header, size_t header_bytes, uint64_t extent);
