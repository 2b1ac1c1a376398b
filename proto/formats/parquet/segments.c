/* What lies at an offset of a Parquet file. `at` is an offset in the part that a function is about,
 * and `wanted` counts the bytes of the file that are still to be read. */
#include <string.h>

#include "proto/formats/parquet/layout.h"

/* Some rows of one column. */
struct rows {
    size_t field;
    const struct parquet_column *column;
    uint64_t first, count;
};

static struct segment values_segment(const struct rows *page, uint64_t chunk_end, uint64_t at,
                                     uint64_t wanted)
{
    const uint64_t bytes = row_bytes(page->column);
    struct segment segment = {
        .kind = SEGMENT_TENSOR, .tensor = page->field, .coding = parquet_coding(page->column)};
    uint64_t before = at;
    uint128 reach = wanted; /* the most of the tensor's bytes that the wanted bytes can hold */
    if (segment.coding == CODING_PACKED) {
        before = 8 * at;
        reach = 8 * reach;
    } else if (segment.coding == CODING_WIDENED) {
        before = at / 4 * 2;
        segment.skipped = (unsigned)(at % 4);
        reach = divide_up(segment.skipped + wanted, 4) * (uint128)2;
    }
    segment.offset = page->first * bytes + before;
    segment.stop = chunk_end * bytes;
    if (reach < segment.stop - segment.offset)
        segment.stop = segment.offset + (uint64_t)reach;
    segment.length = min_u64(page->count * bytes - before, segment.stop - segment.offset);
    return segment;
}

static struct segment levels_segment(const struct parquet_page *page, uint64_t at, uint64_t wanted,
                                     uint8_t *scratch)
{
    const size_t period = page->row_level_bytes, phase = at % period;
    const size_t length = min_u64(phase + wanted, SEGMENT_SCRATCH_BYTES);
    memcpy(scratch, page->row_levels, period);
    for (size_t made = period; made < length; made *= 2)
        memcpy(scratch + made, scratch, min_u64(made, length - made));
    return bytes_segment(scratch, length, phase);
}

static struct segment page_segment(const struct rows *rows, uint64_t chunk_end, uint64_t at,
                                   uint64_t wanted, uint8_t *scratch)
{
    const struct parquet_page page = parquet_page(rows->column, rows->count);
    const uint64_t level_bytes = rows->count * page.row_level_bytes;
    if (at < page.head_bytes)
        return bytes_segment(memcpy(scratch, page.head, page.head_bytes), page.head_bytes, at);
    at -= page.head_bytes;
    if (at < level_bytes)
        return levels_segment(&page, at, min_u64(wanted, level_bytes - at), scratch);
    at -= level_bytes;
    if (at < page.middle_bytes)
        return bytes_segment(memcpy(scratch, page.middle, page.middle_bytes), page.middle_bytes,
                             at);
    at -= page.middle_bytes;
    if (at < page.value_bytes)
        return values_segment(rows, chunk_end, at, wanted);
    return zeros_segment(page.value_bytes + page.padding - at);
}

static struct segment chunk_segment(const struct rows *chunk, uint64_t at, uint64_t wanted,
                                    uint8_t *scratch)
{
    const struct parquet_column *column = chunk->column;
    const uint64_t page_rows = min_u64(how_many_fit(PAGE_BYTES, row_bytes(column)), chunk->count);
    const uint64_t page_bytes = parquet_page(column, page_rows).bytes;
    const uint64_t rows_before = at / page_bytes * page_rows;
    struct rows page = *chunk;
    page.first += rows_before;
    page.count = min_u64(page_rows, chunk->count - rows_before);
    return page_segment(&page, chunk->first + chunk->count, at % page_bytes, wanted, scratch);
}

static const struct group *group_at(const struct parquet_layout *parquet, uint64_t number)
{
    return number + 1 < parquet->group_count ? &parquet->full : &parquet->last;
}

/* One row group of an open file. */
struct search {
    const struct parquet_layout *parquet;
    struct open_samples *open;
    uint64_t group;
};

static const struct samples *ragged_samples(const struct parquet_layout *parquet, size_t k)
{
    return &parquet->columns[parquet->ragged[k]].uneven->samples;
}

static uint64_t group_start(const void *context, uint64_t group)
{
    const struct search *search = context;
    const struct parquet_layout *parquet = search->parquet;
    const uint64_t rows = group * parquet->full.rows;
    uint64_t start = PARQUET_MAGIC_BYTES + group * parquet->full.offsets[parquet->count];
    for (size_t k = 0; k < parquet->layout.window_count; k++)
        start += totals_before(ragged_samples(parquet, k), search->open, rows).bytes;
    return start;
}

/* In its group. One past the last column gives the group's size. */
static uint64_t chunk_start(const void *context, uint64_t column)
{
    const struct search *search = context;
    const struct parquet_layout *parquet = search->parquet;
    const struct group *group = group_at(parquet, search->group);
    const uint64_t first = search->group * parquet->full.rows;
    uint64_t start = group->offsets[column];
    for (size_t k = 0; k < parquet->layout.window_count && parquet->ragged[k] < column; k++)
        start += totals_of(ragged_samples(parquet, k), search->open, first, group->rows).bytes;
    return start;
}

static struct place place_of(const struct search *search, size_t column)
{
    const uint64_t start = group_start(search, search->group);
    return (struct place){
        .group = search->group,
        .column = column,
        .start = start + chunk_start(search, column),
        .end = start + chunk_start(search, column + 1),
    };
}

/* Searches only if the offset is outside the chunk that was found last. */
static const struct place *find_chunk(const struct parquet_layout *parquet,
                                      struct open_samples *open, uint64_t offset)
{
    struct place *place = open->place;
    if (offset >= place->start && offset < place->end)
        return place;
    struct search search = {.parquet = parquet, .open = open};
    search.group = find_start(parquet->group_count, offset, group_start, &search);
    const uint64_t in_group = offset - group_start(&search, search.group);
    *place = place_of(&search, find_start(parquet->count, in_group, chunk_start, &search));
    return place;
}

static struct uneven_rows uneven_chunk(const struct parquet_layout *parquet,
                                       struct open_samples *open, const struct place *place)
{
    return (struct uneven_rows){
        .column = parquet->columns[place->column].uneven,
        .open = open,
        .first = place->group * parquet->full.rows,
        .count = group_at(parquet, place->group)->rows,
    };
}

static struct segment groups_segment(const struct parquet_layout *parquet,
                                     const struct segment_query *query)
{
    const struct place *place = find_chunk(parquet, query->samples, query->offset);
    const struct column *column = &parquet->columns[place->column];
    const uint64_t dictionary_bytes = parquet_dictionary_bytes(&column->parquet);
    const uint64_t at = query->offset - place->start, wanted = query->end - query->offset;
    uint8_t *scratch = query->scratch;
    if (at < dictionary_bytes)
        return bytes_segment(scratch, parquet_write_dictionary(&column->parquet, scratch), at);
    if (column->uneven) {
        const struct uneven_rows chunk = uneven_chunk(parquet, query->samples, place);
        return uneven_segment(&chunk, at - dictionary_bytes, wanted, scratch);
    }
    const struct rows chunk = {
        .field = column->field,
        .column = &column->parquet,
        .first = place->group * parquet->full.rows,
        .count = group_at(parquet, place->group)->rows,
    };
    return chunk_segment(&chunk, at - dictionary_bytes, wanted, scratch);
}

static size_t describe_chunk(const struct search *search, size_t number, uint8_t *scratch)
{
    const struct parquet_column *column = &search->parquet->columns[number].parquet;
    const struct place place = place_of(search, number);
    const struct uneven_rows chunk = uneven_chunk(search->parquet, search->open, &place);
    const uint64_t values =
        chunk.column ? uneven_count_values(&chunk) : parquet_count_values(column, chunk.count);
    return parquet_describe_chunk(column, values, place.start, place.end - place.start, scratch);
}

/* The footer's entries for the row groups. */
static struct segment entries_segment(const struct parquet_layout *parquet, uint64_t at,
                                      const struct segment_query *query)
{
    const size_t count = parquet->count;
    const struct search search = {
        .parquet = parquet, .open = query->samples, .group = at / parquet->entry_bytes};
    const uint64_t in_entry = at % parquet->entry_bytes;
    uint8_t *scratch = query->scratch;
    if (in_entry < parquet->entry_offsets[0])
        return bytes_segment(scratch, parquet_begin_group(count, scratch), in_entry);

    const size_t k = offset_at_or_before(parquet->entry_offsets, count + 1, in_entry);
    size_t length = 0;
    if (k == count)
        length = parquet_end_group(group_at(parquet, search.group)->rows,
                                   chunk_start(&search, count), scratch);
    else
        length = describe_chunk(&search, k, scratch);
    return bytes_segment(scratch, length, in_entry - parquet->entry_offsets[k]);
}

struct segment parquet_segment_at(const struct file_layout *layout,
                                  const struct segment_query *query)
{
    const struct parquet_layout *parquet = (const struct parquet_layout *)layout;
    const uint64_t at = query->offset, footer_start = parquet->footer_start;
    const uint64_t entries_start = footer_start + parquet->schema.length;
    const uint64_t entries_end = entries_start + parquet->group_count * parquet->entry_bytes;
    if (at < PARQUET_MAGIC_BYTES)
        return bytes_segment(PARQUET_MAGIC, PARQUET_MAGIC_BYTES, at);
    if (at < footer_start)
        return groups_segment(parquet, query);
    if (at < entries_start)
        return bytes_segment(parquet->schema.data, parquet->schema.length, at - footer_start);
    if (at < entries_end)
        return entries_segment(parquet, at - entries_start, query);
    return bytes_segment(parquet->ending.data, parquet->ending.length, at - entries_end);
}
