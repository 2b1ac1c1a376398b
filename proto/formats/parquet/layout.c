#include "proto/formats/parquet/layout.h"

#include <stdlib.h>

#include "kernels/base/job.h"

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
    return true;
}

static bool check_row(const struct parquet_column *column, uint64_t sample_bytes,
                      struct error *error)
{
    const bool is_doubled = parquet_value_bits(column) > 8 * column->dtype->size;
    const uint64_t most = PARQUET_MAX_ROW_BYTES / (is_doubled ? 2 : 1);
    if (sample_bytes <= most || column->kind == PARQUET_IMAGES)
        return true;
    fail_key(error, "shape",
             "a sample of %s must fit a Parquet page, so it may have at most %s bytes, and "
             "this has %s; use another format",
             column->dtype->name, integer_digits(most).text, integer_digits(sample_bytes).text);
    return error_add_context(error, "field '%s'", column->name);
}

static bool make_uneven(struct parquet_layout *parquet, struct column *column,
                        const struct sample_form *form, struct arena *arena, struct error *error)
{
    struct uneven_column *uneven = arena_alloc(arena, sizeof *uneven, error);
    if (!uneven)
        return false;
    uneven->samples = (struct samples){.form = form, .count = parquet->rows};
    uneven->column = &column->parquet;
    uneven->field = column->field;
    column->uneven = uneven;
    const uint128 bytes = uneven_measure(uneven, how_many_fit(PAGE_BYTES, form->pitch),
                                         &parquet->layout.window_count);
    if (is_ragged(form)) {
        parquet->ragged[uneven->samples.window_number] = (size_t)(column - parquet->columns);
        parquet->ragged_bytes += bytes;
    }
    return true;
}

static bool add_field(struct parquet_layout *parquet, const struct file_contents *contents,
                      size_t number, struct arena *arena, struct error *error)
{
    const struct stored_tensor field = contents->describe(contents->context, number);
    const struct sample_form *form = contents->form_of(contents->context, number);
    struct column *column = &parquet->columns[parquet->count++];
    column->field = number;
    column->parquet = (struct parquet_column){
        .name = field.name,
        .dtype = field.dtype,
        .kind = field.rank > 1 ? PARQUET_LISTS : PARQUET_SCALARS,
        .width = form->pitch / field.dtype->size,
    };
    if (form->jpeg) {
        column->parquet.kind = PARQUET_IMAGES;
        parquet->columns[parquet->count++].parquet = (struct parquet_column){
            .name = field.name, .dtype = field.dtype, .kind = PARQUET_PATHS};
    } else if (is_ragged(form)) {
        column->parquet.kind = PARQUET_RAGGED_LISTS;
        column->parquet.width = form->unit_bytes / field.dtype->size;
    }
    if (!job_poll(error) || !check_row(&column->parquet, form->pitch, error))
        return false;
    return !(form->jpeg || is_ragged(form)) || make_uneven(parquet, column, form, arena, error);
}

static uint64_t choose_group_rows(const struct parquet_layout *parquet,
                                  const struct file_contents *contents)
{
    uint64_t bytes = 0;
    for (size_t k = 0; k < contents->count; k++)
        bytes += contents->form_of(contents->context, k)->pitch;
    const uint64_t liked = min_u64(how_many_fit(ROW_GROUP_BYTES, bytes), ROW_GROUP_ROWS);
    const uint64_t most_groups = min_u64(MAX_GROUPS, how_many_fit(MAX_CHUNKS, parquet->count));
    const uint64_t least = divide_up(parquet->rows, most_groups);
    const uint64_t rows = liked > least ? liked : least;
    if (parquet->layout.window_count == 0)
        return min_u64(rows, parquet->rows);
    /* With a power of two, a group is whole windows or lies in one. */
    uint64_t power = 1;
    while (power < rows)
        power *= 2;
    return min_u64(power, parquet->rows);
}

/* Less its rows, if they are ragged. */
static uint128 chunk_bytes(const struct column *column, uint64_t rows)
{
    const struct parquet_column *described = &column->parquet;
    const struct uneven_column *uneven = column->uneven;
    uint128 bytes = parquet_dictionary_bytes(described);
    if (uneven) {
        bytes += (uint128)divide_up(rows, uneven->page_rows) * uneven->page_overhead;
        return bytes + (uint128)rows * uneven->samples.each.bytes;
    }
    const uint64_t page_rows = how_many_fit(PAGE_BYTES, row_bytes(described));
    bytes += (uint128)(rows / page_rows) * parquet_page(described, page_rows).bytes;
    if (rows % page_rows > 0)
        bytes += parquet_page(described, rows % page_rows).bytes;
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

static bool write_schema(struct parquet_layout *parquet, size_t field_count, struct arena *arena,
                         struct error *error)
{
    const size_t count = parquet->count;
    uint8_t *schema = arena_alloc(arena, (count + 2) * PARQUET_PART_BYTES, error);
    if (!schema)
        return false;
    size_t scalars = 0;
    for (size_t k = 0; k < count; k++)
        scalars += parquet->columns[k].parquet.kind == PARQUET_SCALARS;
    size_t length = parquet_begin_schema(field_count, field_count - scalars, schema);
    for (size_t k = 0; k < count; k++)
        length += parquet_describe_column(&parquet->columns[k].parquet, schema + length);
    length += parquet_begin_groups(parquet->rows, parquet->group_count, schema + length);
    parquet->schema = (struct span){.data = schema, .length = length};
    return true;
}

/* Measures a group's entry in the footer. */
static bool measure_entry(struct parquet_layout *parquet, struct arena *arena, struct error *error)
{
    uint8_t part[PARQUET_PART_BYTES];
    const size_t count = parquet->count;
    uint64_t *offsets = arena_alloc(arena, (count + 1) * sizeof *offsets, error);
    if (!offsets)
        return false;
    offsets[0] = parquet_begin_group(count, part);
    for (size_t k = 0; k < count; k++)
        offsets[k + 1] =
            offsets[k] + parquet_describe_chunk(&parquet->columns[k].parquet, 0, 0, 0, part);
    parquet->entry_offsets = offsets;
    parquet->entry_bytes = offsets[count] + parquet_end_group(0, 0, part);
    return true;
}

/* The JSON that tells `datasets` which fields are images. It is empty if none is. */
static bool write_features(const struct parquet_layout *parquet, struct buffer *json,
                           struct error *error)
{
    if (!buffer_open(json, error))
        return false;
    bool has_image = false;
    for (const struct column *one = parquet->columns; one < parquet->columns + parquet->count;
         one++)
        if (one->parquet.kind == PARQUET_IMAGES) {
            fprintf(json->file, "%s\"%s\":{\"_type\":\"Image\"}",
                    has_image ? "," : "{\"info\":{\"features\":{", one->parquet.name);
            has_image = true;
        }
    if (has_image)
        fputs("}}}", json->file);
    return buffer_finish(json, error);
}

static bool write_ending(struct parquet_layout *parquet, struct arena *arena, struct error *error)
{
    struct buffer features;
    if (!write_features(parquet, &features, error))
        return false;
    const uint64_t before = parquet->schema.length + parquet->group_count * parquet->entry_bytes;
    uint8_t *ending = arena_alloc(arena, PARQUET_PART_BYTES + features.length, error);
    parquet->ending.data = ending;
    if (ending)
        parquet->ending.length =
            parquet_end_footer(before, features.length > 0 ? features.data : NULL, ending);
    free(features.data);
    return ending != NULL;
}

static bool measure_file(struct parquet_layout *parquet, struct error *error)
{
    const size_t count = parquet->count;
    const uint128 full_groups = (uint128)(parquet->group_count - 1) * parquet->full.offsets[count];
    const uint128 footer_start =
        PARQUET_MAGIC_BYTES + full_groups + parquet->last.offsets[count] + parquet->ragged_bytes;
    const uint128 size = footer_start + parquet->schema.length +
                         (uint128)parquet->group_count * parquet->entry_bytes +
                         parquet->ending.length;
    parquet->footer_start = (uint64_t)footer_start;
    parquet->layout.size = (uint64_t)size;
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
    const size_t most_columns = 2 * contents->count;
    struct parquet_layout *parquet =
        arena_alloc(arena, sizeof *parquet + most_columns * sizeof *parquet->columns, error);
    if (!parquet)
        return NULL;
    parquet->ragged = arena_alloc(arena, contents->count * sizeof *parquet->ragged, error);
    if (!parquet->ragged)
        return NULL;
    parquet->layout =
        (struct file_layout){.segment_at = parquet_segment_at, .place_bytes = sizeof(struct place)};
    parquet->rows = rows;
    for (size_t k = 0; k < contents->count; k++)
        if (!add_field(parquet, contents, k, arena, error))
            return NULL;
    const uint64_t group_rows = choose_group_rows(parquet, contents);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a file has a sample */
    parquet->group_count = (rows + group_rows - 1) / group_rows;
    const uint64_t last_rows = rows - (parquet->group_count - 1) * group_rows;
    const bool ok = lay_out_group(parquet, &parquet->full, group_rows, arena, error) &&
                    lay_out_group(parquet, &parquet->last, last_rows, arena, error) &&
                    write_schema(parquet, contents->count, arena, error) &&
                    measure_entry(parquet, arena, error) && write_ending(parquet, arena, error) &&
                    measure_file(parquet, error);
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
