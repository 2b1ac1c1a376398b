/* The parts of a Parquet file that are not values: docs/definitions.md. The bytes that we write are
 * part of the promise. Each writer returns how many it wrote. */
#pragma once

#include <stddef.h>

#include "proto/formats/segment.h"

#define PARQUET_MAGIC "PAR1"
#define PARQUET_MAGIC_BYTES 4
/* A page holds whole rows, and its size and its count of values have 31 bits. */
#define PARQUET_MAX_ROW_BYTES ((uint64_t)1 << 30)
/* Enough for any one writer but the dictionary's, if a name has at most 64 bytes. */
#define PARQUET_PART_BYTES 192
#define PARQUET_ROW_LEVEL_BYTES 14 /* the most that a ragged list's levels take */

/* The dtypes that Parquet has. */
#define PARQUET_DTYPES                                                                             \
    (DTYPE_BIT(BOOL) | DTYPES_INTEGER | DTYPE_BIT(FLOAT16) | DTYPE_BIT(FLOAT32) |                  \
     DTYPE_BIT(FLOAT64))

enum parquet_kind {
    PARQUET_SCALARS,
    PARQUET_LISTS,
    PARQUET_RAGGED_LISTS,
    /* A field of JPEGs is a struct of these two columns, which is how `datasets` keeps images. */
    PARQUET_IMAGES,
    PARQUET_PATHS, /* all null */
};

struct parquet_column {
    const char *name;
    const struct dtype *dtype;
    enum parquet_kind kind;
    uint64_t width; /* values in a row, or in a ragged row for each unit of its length */
};

enum coding parquet_coding(const struct parquet_column *column);
/* The bits that a page takes for a value, after its coding. An integer of 8 bits stays a byte,
 * which is an index into a dictionary of all 256. */
unsigned parquet_value_bits(const struct parquet_column *column);
/* What a chunk or a page counts as its values, if its rows are all alike. */
uint64_t parquet_count_values(const struct parquet_column *column, uint64_t rows);

/* The page that begins each of a column's chunks, if it has a dictionary. */
uint64_t parquet_dictionary_bytes(const struct parquet_column *column);
size_t parquet_write_dictionary(const struct parquet_column *column, uint8_t *out);

/* A data page is `head`, `row_levels` for each row, `middle`, the values, and `padding` zeros. */
struct parquet_page {
    uint8_t head[48], row_levels[8], middle[24];
    size_t head_bytes, row_level_bytes, middle_bytes;
    uint64_t value_bytes, padding;
    uint64_t bytes; /* in all */
};
struct parquet_page parquet_page(const struct parquet_column *column, uint64_t rows);

/* A data page of ragged lists or of images is a head, the values, and padding. The head's size is a
 * constant, plus each list's parquet_row_level_bytes. */
struct parquet_uneven_page {
    const struct parquet_column *column;
    uint64_t rows;
    const uint64_t *row_values; /* how many each list has */
    uint64_t value_count, value_bytes;
    uint64_t bytes; /* in all */
};
size_t parquet_write_uneven_head(const struct parquet_uneven_page *page, uint8_t *out);
size_t parquet_row_level_bytes(uint64_t values);
size_t parquet_uneven_padding(const struct parquet_column *column);

/* The footer, in the order of these calls. The sizes of the parts within a row group depend on
 * nothing but the columns. A *nested* field is any but one of scalars. */
size_t parquet_begin_schema(size_t field_count, size_t nested_count, uint8_t *out);
size_t parquet_describe_column(const struct parquet_column *column, uint8_t *out); /* for each */
size_t parquet_begin_groups(uint64_t rows, uint64_t group_count, uint8_t *out);
/* For each row group: */
size_t parquet_begin_group(size_t column_count, uint8_t *out);
size_t parquet_describe_chunk(const struct parquet_column *column, uint64_t values, uint64_t offset,
                              uint64_t bytes, uint8_t *out); /* for each column */
size_t parquet_end_group(uint64_t rows, uint64_t bytes, uint8_t *out);
/* And the end of the file. `footer_bytes` are all those so far. `features` is the JSON that
 * `datasets` looks for, or NULL; its length comes on top of PARQUET_PART_BYTES. */
size_t parquet_end_footer(uint64_t footer_bytes, const char *features, uint8_t *out);
