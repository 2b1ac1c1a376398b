#include "proto/formats/parquet/uneven.h"

#include <assert.h>
#include <string.h>

/* An image is its length in 4 bytes, and then the file. */
#define IMAGE_HEAD_BYTES (sizeof(uint32_t) + JPEG_HEADER_BYTES)

static_assert(PARQUET_PART_BYTES + WINDOW_SAMPLES * PARQUET_ROW_LEVEL_BYTES <=
                  SEGMENT_SCRATCH_BYTES,
              "all of a page but its values fits the scratch");

/* Sizes */

static uint64_t values_in(const struct uneven_column *uneven, uint64_t length)
{
    return length * uneven->column->width;
}

/* The bytes that some rows have among a page's values. */
static uint64_t value_bytes(const struct uneven_column *uneven, struct totals rows)
{
    if (uneven->samples.form->jpeg)
        return rows.bytes;
    return values_in(uneven, rows.length) * parquet_value_bits(uneven->column) / 8;
}

static uint64_t row_bytes(const struct samples *samples, uint64_t length)
{
    const struct uneven_column *uneven = (const struct uneven_column *)samples;
    if (samples->form->jpeg)
        return IMAGE_HEAD_BYTES + used_bytes(samples->form, length) + JPEG_END_BYTES;
    return parquet_row_level_bytes(values_in(uneven, length)) +
           value_bytes(uneven, (struct totals){.length = length});
}

uint128 uneven_measure(struct uneven_column *column, uint64_t page_rows, size_t *window_count)
{
    uint8_t head[PARQUET_PART_BYTES];
    column->page_rows = WINDOW_SAMPLES;
    while (column->page_rows > page_rows)
        column->page_rows /= 2;
    const struct parquet_uneven_page empty = {.column = column->column};
    column->page_overhead =
        parquet_write_uneven_head(&empty, head) + parquet_uneven_padding(column->column);
    column->samples.file_bytes = row_bytes;
    const uint128 bytes = samples_measure(&column->samples, window_count);
    column->mean_row_bytes = (uint64_t)(bytes / column->samples.count);
    return bytes;
}

static struct totals totals_of_first(const struct uneven_rows *rows, uint64_t count)
{
    return totals_of(&rows->column->samples, rows->open, rows->first, count);
}

static uint64_t length_of_row(const struct uneven_rows *rows, uint64_t row)
{
    return totals_of(&rows->column->samples, rows->open, rows->first + row, 1).length;
}

uint64_t uneven_count_values(const struct uneven_rows *rows)
{
    if (rows->column->samples.form->jpeg)
        return rows->count;
    const struct totals totals = totals_of_first(rows, rows->count);
    return values_in(rows->column, totals.length) + totals.empty;
}

/* Segments */

static uint64_t page_start(const void *context, uint64_t number)
{
    const struct uneven_rows *chunk = context;
    return number * chunk->column->page_overhead +
           totals_of_first(chunk, number * chunk->column->page_rows).bytes;
}

static uint64_t row_start(const void *context, uint64_t row)
{
    const struct uneven_rows *page = context;
    return value_bytes(page->column, totals_of_first(page, row));
}

static struct segment head_segment(const struct uneven_rows *page, struct totals totals,
                                   uint64_t at, uint8_t *scratch)
{
    const struct uneven_column *uneven = page->column;
    uint64_t row_values[WINDOW_SAMPLES];
    for (uint64_t row = 0; row < page->count; row++)
        row_values[row] = values_in(uneven, length_of_row(page, row));
    const struct parquet_uneven_page head = {
        .column = uneven->column,
        .rows = page->count,
        .row_values = row_values,
        .value_count = uneven_count_values(page),
        .value_bytes = value_bytes(uneven, totals),
        .bytes = uneven->page_overhead + totals.bytes,
    };
    return bytes_segment(scratch, parquet_write_uneven_head(&head, scratch), at);
}

static struct segment image_segment(const struct samples *samples, struct sample_read read,
                                    uint8_t *scratch)
{
    const struct sample_form *form = samples->form;
    const uint64_t scan_bytes = used_bytes(form, read.length);
    if (read.at < IMAGE_HEAD_BYTES) {
        const uint32_t size = (uint32_t)(JPEG_HEADER_BYTES + scan_bytes + JPEG_END_BYTES);
        jpeg_write_header(form->jpeg, read.length, mempcpy(scratch, &size, sizeof size));
        return bytes_segment(scratch, IMAGE_HEAD_BYTES, read.at);
    }
    read.at -= IMAGE_HEAD_BYTES;
    if (read.at < scan_bytes)
        return sample_segment(samples, &read);
    return bytes_segment(JPEG_END, JPEG_END_BYTES, read.at - scan_bytes);
}

static struct segment list_segment(const struct uneven_column *uneven, struct sample_read read)
{
    const enum coding coding = parquet_coding(uneven->column);
    if (coding == CODING_NONE)
        return sample_segment(&uneven->samples, &read);
    /* Both other codings double an element. */
    const uint64_t size = uneven->column->dtype->size, skipped = read.at % (2 * size);
    read.at = (read.at - skipped) / 2;
    read.wanted = divide_up(skipped + read.wanted, 2 * size) * size;
    read.stride = divide_up(read.stride, 2);
    struct segment segment = sample_segment(&uneven->samples, &read);
    segment.coding = coding;
    segment.skipped = (unsigned)skipped;
    return segment;
}

struct segment uneven_segment(const struct uneven_rows *chunk, uint64_t at, uint64_t wanted,
                              uint8_t *scratch)
{
    const struct uneven_column *uneven = chunk->column;
    const uint64_t pages = divide_up(chunk->count, uneven->page_rows);
    const uint64_t number = find_start(pages, at, page_start, chunk);
    at -= page_start(chunk, number);
    struct uneven_rows page = *chunk;
    page.first += number * uneven->page_rows;
    page.count = min_u64(uneven->page_rows, chunk->count - number * uneven->page_rows);

    const struct totals totals = totals_of_first(&page, page.count);
    const uint64_t page_bytes = uneven->page_overhead + totals.bytes;
    const uint64_t values_end = page_bytes - parquet_uneven_padding(uneven->column);
    const uint64_t values_start = values_end - value_bytes(uneven, totals);
    if (at < values_start)
        return head_segment(&page, totals, at, scratch);
    if (at >= values_end)
        return zeros_segment(page_bytes - at);

    const uint64_t row = find_start(page.count, at - values_start, row_start, &page);
    const struct sample_read read = {
        .field = uneven->field,
        .sample = page.first + row,
        .length = length_of_row(&page, row),
        .at = at - values_start - row_start(&page, row),
        .wanted = wanted,
        .stride = uneven->mean_row_bytes,
        .end = chunk->first + chunk->count,
    };
    if (uneven->samples.form->jpeg)
        return image_segment(&uneven->samples, read, scratch);
    return list_segment(uneven, read);
}
