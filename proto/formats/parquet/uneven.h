/* The chunks of ragged lists and of JPEGs. A page's size is a constant plus a size for each row, so
 * the size of a file does not depend on the order of its rows. */
#pragma once

#include "proto/formats/parquet/metadata.h"
#include "proto/formats/samples.h"

struct uneven_column {
    struct samples samples; /* whose file_bytes are a row's */
    const struct parquet_column *column;
    size_t field;
    uint64_t page_rows;      /* a power of two, so that a page lies in one window */
    uint64_t page_overhead;  /* a page's bytes beyond its rows' */
    uint64_t mean_row_bytes; /* at least 1 */
};

/* Some rows of a column. */
struct uneven_rows {
    const struct uneven_column *column;
    struct open_samples *open;
    uint64_t first, count;
};

/* Sets all but `column`, `field`, and the samples' form and count. A page has at most `page_rows`.
 * Returns the bytes of all rows, and counts as samples_measure does. */
uint128 uneven_measure(struct uneven_column *column, uint64_t page_rows, size_t *window_count);
/* The segment at an offset in a chunk's data pages. */
struct segment uneven_segment(const struct uneven_rows *chunk, uint64_t at, uint64_t wanted,
                              uint8_t *scratch);
uint64_t uneven_count_values(const struct uneven_rows *rows);
