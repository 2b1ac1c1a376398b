/* A Parquet file is row groups and a footer. A group is a chunk for each column, and a chunk is
 * pages of whole rows. All groups but the last are alike, as are all of a chunk's pages but the
 * last, so any position is found by two divisions and a bisection. The footer's entries for the
 * groups have one size too, and are made only as they are read. */
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/dataset/format.h"
#include "proto/formats/parquet.h"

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
    struct group full, last;
    uint64_t group_count;
    struct span schema;      /* all of the footer that comes before the groups' entries */
    uint64_t *entry_offsets; /* in a group's entry, of each chunk's part and of their end */
    uint64_t entry_bytes;
    uint64_t footer_start, size;
};

static struct parquet_column column_of(const struct field *field)
{
    return (struct parquet_column){
        .name = field->name,
        .dtype = field->plan.dtype,
        .is_list = field->plan.rank > 1,
        .width = field->sample_bytes / field->plan.dtype->size,
    };
}

static enum coding coding_of(const struct dtype *dtype)
{
    const unsigned bits = parquet_value_bits(dtype);
    if (bits < 8 * dtype->size)
        return CODING_PACKED;
    return bits > 8 * dtype->size ? CODING_WIDENED : CODING_AS_IS;
}

static bool check_field(const struct field *field, struct error *error)
{
    const struct dtype *dtype = field->plan.dtype;
    if (!dtype_in(dtype, PARQUET_DTYPES)) {
        fail_key(error, "dtype", "Parquet has no %s; use another format, or one of ", dtype->name);
        for (const struct dtype *other = dtypes; other < dtypes + DTYPE_COUNT; other++)
            if (dtype_in(other, PARQUET_DTYPES))
                error_list(error, other->name);
        return false;
    }
    const uint64_t most = PARQUET_MAX_ROW_BYTES / (coding_of(dtype) == CODING_WIDENED ? 2 : 1);
    return field->sample_bytes <= most ||
           fail_key(error, "shape",
                    "a sample of %s must fit a Parquet page, so it may have at most %s bytes, and "
                    "this has %s; use another format",
                    dtype->name, integer_digits(most).text,
                    integer_digits(field->sample_bytes).text);
}

/* The layout */

/* At least 1. A size of 0 counts as 1. */
static uint64_t how_many_fit(uint64_t room, uint64_t size)
{
    if (size == 0)
        return room;
    return size < room ? room / size : 1;
}

static uint64_t choose_group_rows(const struct dataset *dataset, uint64_t samples)
{
    uint64_t row_bytes = 0;
    for (size_t k = 0; k < dataset->field_count; k++)
        row_bytes += dataset->fields[k]->sample_bytes;
    const uint64_t liked = min_u64(how_many_fit(ROW_GROUP_BYTES, row_bytes), ROW_GROUP_ROWS);
    const uint64_t most_groups =
        min_u64(MAX_GROUPS, how_many_fit(MAX_CHUNKS, dataset->field_count));
    const uint64_t least = divide_up(samples, most_groups);
    return liked > least ? min_u64(liked, samples) : least;
}

static uint128 chunk_bytes(const struct field *field, uint64_t rows)
{
    const struct parquet_column column = column_of(field);
    const uint64_t page_rows = how_many_fit(PAGE_BYTES, field->sample_bytes);
    uint128 bytes = parquet_dictionary_bytes(&column);
    bytes += (uint128)(rows / page_rows) * parquet_page(&column, page_rows).bytes;
    if (rows % page_rows > 0)
        bytes += parquet_page(&column, rows % page_rows).bytes;
    return bytes;
}

static uint64_t *allocate_offsets(struct dataset *dataset, struct error *error)
{
    return dataset_allocate(dataset, (dataset->field_count + 1) * sizeof(uint64_t), error);
}

static bool lay_out_group(struct dataset *dataset, struct group *group, uint64_t rows,
                          struct error *error)
{
    *group = (struct group){.rows = rows, .offsets = allocate_offsets(dataset, error)};
    if (!group->offsets)
        return false;
    for (size_t k = 0; k < dataset->field_count; k++) {
        const uint128 end = group->offsets[k] + chunk_bytes(dataset->fields[k], rows);
        if (!job_poll(error) || !dataset_check_file_size(end, error))
            return false;
        group->offsets[k + 1] = (uint64_t)end;
    }
    return true;
}

static bool write_schema(struct dataset *dataset, struct parquet_layout *layout, uint64_t samples,
                         struct error *error)
{
    const size_t count = dataset->field_count;
    uint8_t *schema = dataset_allocate(dataset, (count + 2) * PARQUET_PART_BYTES, error);
    if (!schema)
        return false;
    size_t lists = 0;
    for (size_t k = 0; k < count; k++)
        lists += column_of(dataset->fields[k]).is_list;
    size_t length = parquet_begin_schema(count, lists, schema);
    for (size_t k = 0; k < count; k++) {
        const struct parquet_column column = column_of(dataset->fields[k]);
        length += parquet_describe_column(&column, schema + length);
    }
    length += parquet_begin_groups(samples, layout->group_count, schema + length);
    layout->schema = (struct span){.data = schema, .length = length};
    return true;
}

static bool measure_entry(struct dataset *dataset, struct parquet_layout *layout,
                          struct error *error)
{
    uint8_t part[PARQUET_PART_BYTES];
    uint64_t *offsets = allocate_offsets(dataset, error);
    if (!offsets)
        return false;
    offsets[0] = parquet_begin_group(dataset->field_count, part);
    for (size_t k = 0; k < dataset->field_count; k++) {
        const struct parquet_column column = column_of(dataset->fields[k]);
        offsets[k + 1] = offsets[k] + parquet_describe_chunk(&column, 0, 0, 0, part);
    }
    layout->entry_offsets = offsets;
    layout->entry_bytes = offsets[dataset->field_count] + parquet_end_group(0, 0, part);
    return true;
}

static bool measure_file(const struct dataset *dataset, struct parquet_layout *layout,
                         struct error *error)
{
    uint8_t part[PARQUET_PART_BYTES];
    const size_t count = dataset->field_count;
    const uint128 full_groups = (uint128)(layout->group_count - 1) * layout->full.offsets[count];
    const uint128 footer_start = PARQUET_MAGIC_BYTES + full_groups + layout->last.offsets[count];
    const uint64_t footer_bytes = layout->schema.length +
                                  layout->group_count * layout->entry_bytes +
                                  parquet_end_footer(0, part);
    layout->footer_start = (uint64_t)footer_start;
    layout->size = layout->footer_start + footer_bytes;
    return dataset_check_file_size(footer_start + footer_bytes, error);
}

static const void *lay_out(struct dataset *dataset, uint64_t samples, const char *metadata,
                           struct error *error)
{
    (void)metadata;
    if (samples >= MAX_DATASET_FILE_BYTES) {
        fail_key(error, "per_file", "a Parquet file must have under 2^62 rows");
        return NULL;
    }
    struct parquet_layout *layout = dataset_allocate(dataset, sizeof *layout, error);
    if (!layout)
        return NULL;
    const uint64_t rows = choose_group_rows(dataset, samples);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a file has a sample */
    layout->group_count = (samples + rows - 1) / rows;
    const uint64_t last_rows = samples - (layout->group_count - 1) * rows;
    const bool ok = lay_out_group(dataset, &layout->full, rows, error) &&
                    lay_out_group(dataset, &layout->last, last_rows, error) &&
                    write_schema(dataset, layout, samples, error) &&
                    measure_entry(dataset, layout, error) && measure_file(dataset, layout, error);
    return ok ? layout : NULL;
}

static uint64_t file_size(const struct dataset_file *file)
{
    const struct parquet_layout *layout = file->layout;
    return layout->size;
}

/* Pieces */

/* Some rows of one column. */
struct rows {
    size_t index;
    const struct field *field;
    uint64_t first, count; /* samples of the dataset */
};

/* A piece of a page's values. Only `wanted` more bytes of the file will be read. */
static struct piece values_piece(const struct rows *page, uint64_t chunk_end, uint64_t at,
                                 uint64_t wanted)
{
    const struct field *field = page->field;
    struct piece piece = {.field = page->index, .coding = coding_of(field->plan.dtype)};
    uint64_t before = at;
    uint128 reach = wanted; /* the most of the field's bytes that those can hold */
    if (piece.coding == CODING_PACKED) {
        before = 8 * at;
        reach = 8 * reach;
    } else if (piece.coding == CODING_WIDENED) {
        before = at / 4 * 2;
        piece.skipped = (unsigned)(at % 4);
        reach = divide_up(piece.skipped + wanted, 4) * (uint128)2;
    }
    piece.offset = page->first * field->sample_bytes + before;
    piece.stop = chunk_end * field->sample_bytes;
    if (reach < piece.stop - piece.offset)
        piece.stop = piece.offset + (uint64_t)reach;
    piece.length = min_u64(page->count * field->sample_bytes - before, piece.stop - piece.offset);
    return piece;
}

static struct piece levels_piece(const struct parquet_page *page, uint64_t at, uint64_t wanted,
                                 uint8_t *room)
{
    const size_t period = page->row_level_bytes, phase = at % period;
    const size_t length = min_u64(phase + wanted, PIECE_ROOM_BYTES);
    memcpy(room, page->row_levels, period);
    for (size_t made = period; made < length; made *= 2)
        memcpy(room + made, room, min_u64(made, length - made));
    return piece_from(room, length, phase);
}

static struct piece copied_piece(const uint8_t *bytes, size_t length, uint64_t at, uint8_t *room)
{
    memcpy(room, bytes, length);
    return piece_from(room, length, at);
}

static struct piece page_piece(const struct rows *rows, uint64_t chunk_end, uint64_t at,
                               uint64_t wanted, uint8_t *room)
{
    static const uint8_t zeros[8];
    const struct parquet_column column = column_of(rows->field);
    const struct parquet_page page = parquet_page(&column, rows->count);
    const uint64_t level_bytes = rows->count * page.row_level_bytes;
    if (at < page.head_bytes)
        return copied_piece(page.head, page.head_bytes, at, room);
    at -= page.head_bytes;
    if (at < level_bytes)
        return levels_piece(&page, at, min_u64(wanted, level_bytes - at), room);
    at -= level_bytes;
    if (at < page.middle_bytes)
        return copied_piece(page.middle, page.middle_bytes, at, room);
    at -= page.middle_bytes;
    if (at < page.value_bytes)
        return values_piece(rows, chunk_end, at, wanted);
    return piece_from(zeros, page.padding, at - page.value_bytes);
}

static struct piece chunk_piece(const struct rows *chunk, uint64_t at, uint64_t wanted,
                                uint8_t *room)
{
    const struct parquet_column column = column_of(chunk->field);
    const uint64_t dictionary_bytes = parquet_dictionary_bytes(&column);
    if (at < dictionary_bytes)
        return piece_from(room, parquet_write_dictionary(&column, room), at);
    at -= dictionary_bytes;

    const uint64_t page_rows =
        min_u64(how_many_fit(PAGE_BYTES, chunk->field->sample_bytes), chunk->count);
    const uint64_t page_bytes = parquet_page(&column, page_rows).bytes;
    const uint64_t rows_before = at / page_bytes * page_rows;
    struct rows page = *chunk;
    page.first += rows_before;
    page.count = min_u64(page_rows, chunk->count - rows_before);
    return page_piece(&page, chunk->first + chunk->count, at % page_bytes, wanted, room);
}

static const struct group *group_at(const struct parquet_layout *layout, uint64_t number)
{
    return number + 1 < layout->group_count ? &layout->full : &layout->last;
}

/* `at` counts from the first row group. */
static struct piece groups_piece(const struct dataset_file *file, uint64_t at, uint64_t wanted,
                                 uint8_t *room)
{
    const struct parquet_layout *layout = file->layout;
    const size_t count = file->dataset->field_count;
    const uint64_t number = at / layout->full.offsets[count];
    const uint64_t in_group = at % layout->full.offsets[count];
    const struct group *group = group_at(layout, number);
    const size_t k = offset_at_or_before(group->offsets, count, in_group);
    const struct rows chunk = {
        .index = k,
        .field = file->dataset->fields[k],
        .first = file->first_sample + number * layout->full.rows,
        .count = group->rows,
    };
    return chunk_piece(&chunk, in_group - group->offsets[k], wanted, room);
}

/* `at` counts from the footer's entry for the first row group. */
static struct piece entries_piece(const struct dataset_file *file, uint64_t at, uint8_t *room)
{
    const struct parquet_layout *layout = file->layout;
    const size_t count = file->dataset->field_count;
    const uint64_t number = at / layout->entry_bytes, in_entry = at % layout->entry_bytes;
    const struct group *group = group_at(layout, number);
    if (in_entry < layout->entry_offsets[0])
        return piece_from(room, parquet_begin_group(count, room), in_entry);

    const size_t k = offset_at_or_before(layout->entry_offsets, count + 1, in_entry);
    const uint64_t in_part = in_entry - layout->entry_offsets[k];
    if (k == count)
        return piece_from(room, parquet_end_group(group->rows, group->offsets[count], room),
                          in_part);
    const struct parquet_column column = column_of(file->dataset->fields[k]);
    const uint64_t group_start = PARQUET_MAGIC_BYTES + number * layout->full.offsets[count];
    const size_t length =
        parquet_describe_chunk(&column, group->rows, group_start + group->offsets[k],
                               group->offsets[k + 1] - group->offsets[k], room);
    return piece_from(room, length, in_part);
}

static struct piece piece_at(const struct dataset_file *file, struct file_range range,
                             uint8_t *room)
{
    const struct parquet_layout *layout = file->layout;
    const uint64_t at = range.position;
    const uint64_t entries_start = layout->footer_start + layout->schema.length;
    const uint64_t entries_end = entries_start + layout->group_count * layout->entry_bytes;
    if (at < PARQUET_MAGIC_BYTES)
        return piece_from((const uint8_t *)PARQUET_MAGIC, PARQUET_MAGIC_BYTES, at);
    if (at < layout->footer_start)
        return groups_piece(file, at - PARQUET_MAGIC_BYTES, range.end - at, room);
    if (at < entries_start)
        return piece_from(layout->schema.data, layout->schema.length, at - layout->footer_start);
    if (at < entries_end)
        return entries_piece(file, at - entries_start, room);
    const size_t length = parquet_end_footer(entries_end - layout->footer_start, room);
    return piece_from(room, length, at - entries_end);
}

const struct dataset_format dataset_parquet = {
    .name = "parquet",
    .aliases = "",
    .extension = "parquet",
    .media_type = "application/vnd.apache.parquet",
    .interleaves_fields = true,
    .check = check_field,
    .lay_out = lay_out,
    .size = file_size,
    .piece = piece_at,
};
