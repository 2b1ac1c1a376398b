/* A Parquet file is row groups and a footer. A group is a chunk for each column, and a chunk is
 * pages of whole rows. All groups but the last are alike, as are all of a chunk's pages but the
 * last, apart from the rows of uneven columns. So any position is found by a few bisections. The
 * footer's entries for the groups have one size too, and are written only as they are read. */
#pragma once

#include "proto/formats/format.h"
#include "proto/formats/parquet/uneven.h"

/* These shape the files, so they can never change. */
#define PAGE_BYTES ((uint64_t)1 << 20)
#define ROW_GROUP_BYTES ((uint64_t)64 << 20)
#define ROW_GROUP_ROWS ((uint64_t)1 << 20)
/* Readers hold the whole footer, so groups grow beyond those sizes to stay within these counts. */
#define MAX_GROUPS ((uint64_t)1 << 14)
#define MAX_CHUNKS ((uint64_t)1 << 18)

struct group {
    uint64_t rows;
    uint64_t *offsets; /* in the group, of each chunk and of the end, less all ragged rows */
};

struct column {
    struct parquet_column parquet;
    size_t field;
    const struct uneven_column *uneven; /* for ragged lists and images; otherwise NULL */
};

struct parquet_layout {
    struct file_layout layout;
    uint64_t rows;
    struct group full, last;
    uint64_t group_count;
    uint128 ragged_bytes;    /* of the rows of all ragged columns */
    size_t *ragged;          /* those columns' numbers: layout.window_count of them */
    struct span schema;      /* all of the footer that comes before the groups' entries */
    struct span ending;      /* and after */
    uint64_t *entry_offsets; /* in a group's entry, of each chunk's description and of their end */
    uint64_t entry_bytes;
    uint64_t footer_start;
    size_t count;
    struct column columns[];
};

/* A chunk in a file. */
struct place {
    uint64_t group;
    size_t column;
    uint64_t start, end;
};

static inline uint64_t row_bytes(const struct parquet_column *column)
{
    return column->width * column->dtype->size;
}

/* At least 1. A size of 0 counts as 1. */
static inline uint64_t how_many_fit(uint64_t capacity, uint64_t size)
{
    if (size == 0)
        return capacity;
    return size < capacity ? capacity / size : 1;
}

struct segment parquet_segment_at(const struct file_layout *layout,
                                  const struct segment_query *query);
