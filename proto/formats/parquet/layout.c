/* A Parquet file is row groups and a footer. A group is a chunk for each column, and a chunk is
 * pages of whole rows. All groups but the last are alike, as are all of a chunk's pages but the
 * last, so any position is found by two divisions and a bisection. The footer's entries for the
 * groups have one size too, and are written only as they are read. */
#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/format.h"
#include "proto/formats/parquet/metadata.h"

/* These shape the files, so they can never change. */
#define PAGE_BYTES ((uint64_t)1 << 20)
#define ROW_GROUP_BYTES ((uint64_t)64 << 20)
#define ROW_GROUP_ROWS ((uint64_t)1 << 20)
/* Readers hold the whole footer, so groups grow beyond those sizes to stay within these counts. */
#define MAX_GROUPS ((uint64_t)1 << 14)
#define MAX_CHUNKS ((uint64_t)1 << 18)

struct group {
    uint64_t rows;
    uint64_t *offsets; /* in the group, of each chunk and of the end */
};

struct parquet_layout {
    struct file_layout layout;
    struct group full, last;
    uint64_t group_count;
    struct span schema;      /* all of the footer that comes before the groups' entries */
    uint64_t *entry_offsets; /* in a group's entry, of each chunk's description and of their end */
    uint64_t entry_bytes;
    uint64_t footer_start;
    size_t count;
    struct parquet_column columns[];
};

static uint64_t row_bytes(const struct parquet_column *column)
{
    return column->width * column->dtype->size;
}

static enum coding coding_of(const struct dtype *dtype)
{
    const unsigned bits = parquet_value_bits(dtype);
    if (bits < 8 * dtype->size)
        return CODING_PACKED;
    return bits > 8 * dtype->size ? CODING_WIDENED : CODING_NONE;
}

/* At least 1. A size of 0 counts as 1. */
static uint64_t how_many_fit(uint64_t capacity, uint64_t size)
{
    if (size == 0)
        return capacity;
    return size < capacity ? capacity / size : 1;
}

/* Segments. `at` is an offset in the part that a function is about, and `wanted` counts the bytes
 * of the file that are still to be read. */

/* Some rows of one column. */
struct rows {
    size_t number; /* of the column */
    const struct parquet_column *column;
    uint64_t first, count;
};

static struct segment values_segment(const struct rows *page, uint64_t chunk_end, uint64_t at,
                                     uint64_t wanted)
{
    const uint64_t bytes = row_bytes(page->column);
    struct segment segment = {
        .kind = SEGMENT_TENSOR, .tensor = page->number, .coding = coding_of(page->column->dtype)};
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
    const uint64_t dictionary_bytes = parquet_dictionary_bytes(column);
    if (at < dictionary_bytes)
        return bytes_segment(scratch, parquet_write_dictionary(column, scratch), at);
    at -= dictionary_bytes;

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

static struct segment groups_segment(const struct parquet_layout *parquet, uint64_t at,
                                     uint64_t wanted, uint8_t *scratch)
{
    const uint64_t group_bytes = parquet->full.offsets[parquet->count];
    const uint64_t number = at / group_bytes, in_group = at % group_bytes;
    const struct group *group = group_at(parquet, number);
    const size_t k = offset_at_or_before(group->offsets, parquet->count, in_group);
    const struct rows chunk = {
        .number = k,
        .column = &parquet->columns[k],
        .first = number * parquet->full.rows,
        .count = group->rows,
    };
    return chunk_segment(&chunk, in_group - group->offsets[k], wanted, scratch);
}

/* The footer's entries for the row groups. */
static struct segment entries_segment(const struct parquet_layout *parquet, uint64_t at,
                                      uint8_t *scratch)
{
    const size_t count = parquet->count;
    const uint64_t number = at / parquet->entry_bytes, in_entry = at % parquet->entry_bytes;
    const struct group *group = group_at(parquet, number);
    if (in_entry < parquet->entry_offsets[0])
        return bytes_segment(scratch, parquet_begin_group(count, scratch), in_entry);

    const size_t k = offset_at_or_before(parquet->entry_offsets, count + 1, in_entry);
    const uint64_t group_start = PARQUET_MAGIC_BYTES + number * parquet->full.offsets[count];
    size_t length = 0;
    if (k == count)
        length = parquet_end_group(group->rows, group->offsets[count], scratch);
    else
        length = parquet_describe_chunk(&parquet->columns[k], group->rows,
                                        group_start + group->offsets[k],
                                        group->offsets[k + 1] - group->offsets[k], scratch);
    return bytes_segment(scratch, length, in_entry - parquet->entry_offsets[k]);
}

static struct segment segment_at(const struct file_layout *layout,
                                 const struct segment_query *query)
{
    const struct parquet_layout *parquet = (const struct parquet_layout *)layout;
    const uint64_t at = query->offset, footer_start = parquet->footer_start;
    const uint64_t entries_start = footer_start + parquet->schema.length;
    const uint64_t entries_end = entries_start + parquet->group_count * parquet->entry_bytes;
    if (at < PARQUET_MAGIC_BYTES)
        return bytes_segment(PARQUET_MAGIC, PARQUET_MAGIC_BYTES, at);
    if (at < footer_start)
        return groups_segment(parquet, at - PARQUET_MAGIC_BYTES, query->end - at, query->scratch);
    if (at < entries_start)
        return bytes_segment(parquet->schema.data, parquet->schema.length, at - footer_start);
    if (at < entries_end)
        return entries_segment(parquet, at - entries_start, query->scratch);
    const size_t length = parquet_end_footer(entries_end - footer_start, query->scratch);
    return bytes_segment(query->scratch, length, at - entries_end);
}

/* The layout */

static bool check(const struct stored_tensor *field, struct error *error)
{
    const struct dtype *dtype = field->dtype;
    if (!dtype_in(dtype, PARQUET_DTYPES)) {
        fail_key(error, "dtype", "Parquet has no %s; use another format, or one of ", dtype->name);
        for (const struct dtype *other = dtypes; other < dtypes + DTYPE_COUNT; other++)
            if (dtype_in(other, PARQUET_DTYPES))
                error_list(error, other->name);
        return false;
    }
    const uint64_t sample_bytes = bytes_from_axis(field, 1);
    const uint64_t most = PARQUET_MAX_ROW_BYTES / (coding_of(dtype) == CODING_WIDENED ? 2 : 1);
    return sample_bytes <= most ||
           fail_key(error, "shape",
                    "a sample of %s must fit a Parquet page, so it may have at most %s bytes, and "
                    "this has %s; use another format",
                    dtype->name, integer_digits(most).text, integer_digits(sample_bytes).text);
}

static uint64_t choose_group_rows(const struct parquet_layout *parquet, uint64_t rows)
{
    uint64_t bytes = 0;
    for (size_t k = 0; k < parquet->count; k++)
        bytes += row_bytes(&parquet->columns[k]);
    const uint64_t liked = min_u64(how_many_fit(ROW_GROUP_BYTES, bytes), ROW_GROUP_ROWS);
    const uint64_t most_groups = min_u64(MAX_GROUPS, how_many_fit(MAX_CHUNKS, parquet->count));
    const uint64_t least = divide_up(rows, most_groups);
    return liked > least ? min_u64(liked, rows) : least;
}

static uint128 chunk_bytes(const struct parquet_column *column, uint64_t rows)
{
    const uint64_t page_rows = how_many_fit(PAGE_BYTES, row_bytes(column));
    uint128 bytes = parquet_dictionary_bytes(column);
    bytes += (uint128)(rows / page_rows) * parquet_page(column, page_rows).bytes;
    if (rows % page_rows > 0)
        bytes += parquet_page(column, rows % page_rows).bytes;
    return bytes;
}

static bool lay_out_group(const struct parquet_layout *parquet, struct group *group, uint64_t rows,
                          struct arena *arena, struct error *error)
{
    group->rows = rows;
    group->offsets = arena_alloc(arena, (parquet->count + 1) * sizeof *group->offsets, error);
    if (!group->offsets)
        return false;
    for (size_t k = 0; k < parquet->count; k++) {
        const uint128 end = group->offsets[k] + chunk_bytes(&parquet->columns[k], rows);
        if (!job_poll(error) || !check_dataset_file_size(end, error))
            return false;
        group->offsets[k + 1] = (uint64_t)end;
    }
    return true;
}

static bool write_schema(struct parquet_layout *parquet, uint64_t rows, struct arena *arena,
                         struct error *error)
{
    const size_t count = parquet->count;
    uint8_t *schema = arena_alloc(arena, (count + 2) * PARQUET_PART_BYTES, error);
    if (!schema)
        return false;
    size_t lists = 0;
    for (size_t k = 0; k < count; k++)
        lists += parquet->columns[k].is_list;
    size_t length = parquet_begin_schema(count, lists, schema);
    for (size_t k = 0; k < count; k++)
        length += parquet_describe_column(&parquet->columns[k], schema + length);
    length += parquet_begin_groups(rows, parquet->group_count, schema + length);
    parquet->schema = (struct span){.data = schema, .length = length};
    return true;
}

/* Measures a group's entry in the footer, and then the file. */
static bool measure(struct parquet_layout *parquet, struct arena *arena, struct error *error)
{
    uint8_t part[PARQUET_PART_BYTES];
    const size_t count = parquet->count;
    uint64_t *offsets = arena_alloc(arena, (count + 1) * sizeof *offsets, error);
    if (!offsets)
        return false;
    offsets[0] = parquet_begin_group(count, part);
    for (size_t k = 0; k < count; k++)
        offsets[k + 1] = offsets[k] + parquet_describe_chunk(&parquet->columns[k], 0, 0, 0, part);
    parquet->entry_offsets = offsets;
    parquet->entry_bytes = offsets[count] + parquet_end_group(0, 0, part);

    const uint128 full_groups = (uint128)(parquet->group_count - 1) * parquet->full.offsets[count];
    const uint128 footer_start = PARQUET_MAGIC_BYTES + full_groups + parquet->last.offsets[count];
    const uint128 size = footer_start + parquet->schema.length +
                         (uint128)parquet->group_count * parquet->entry_bytes +
                         parquet_end_footer(0, part);
    parquet->footer_start = (uint64_t)footer_start;
    parquet->layout = (struct file_layout){.size = (uint64_t)size, .segment_at = segment_at};
    return check_dataset_file_size(size, error);
}

static const struct file_layout *lay_out(const struct file_contents *contents, struct arena *arena,
                                         struct error *error)
{
    const uint64_t rows = contents->describe(contents->context, 0).shape[0];
    if (rows >= MAX_DATASET_FILE_BYTES) {
        fail_key(error, "per_file", "a Parquet file must have under 2^62 rows");
        return NULL;
    }
    struct parquet_layout *parquet =
        arena_alloc(arena, sizeof *parquet + contents->count * sizeof *parquet->columns, error);
    if (!parquet)
        return NULL;
    parquet->count = contents->count;
    for (size_t k = 0; k < parquet->count; k++) {
        const struct stored_tensor field = contents->describe(contents->context, k);
        parquet->columns[k] = (struct parquet_column){
            .name = field.name,
            .dtype = field.dtype,
            .is_list = field.rank > 1,
            .width = bytes_from_axis(&field, 1) / field.dtype->size,
        };
    }
    const uint64_t group_rows = choose_group_rows(parquet, rows);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a file has a sample */
    parquet->group_count = (rows + group_rows - 1) / group_rows;
    const uint64_t last_rows = rows - (parquet->group_count - 1) * group_rows;
    const bool ok = lay_out_group(parquet, &parquet->full, group_rows, arena, error) &&
                    lay_out_group(parquet, &parquet->last, last_rows, arena, error) &&
                    write_schema(parquet, rows, arena, error) && measure(parquet, arena, error);
    return ok ? &parquet->layout : NULL;
}

const struct file_format parquet_format = {
    .info = &(const struct format_info){.name = "parquet",
                                        .media_type = "application/vnd.apache.parquet"},
    .extension = "parquet",
    .aliases = "",
    .check = check,
    .lay_out = lay_out,
};
