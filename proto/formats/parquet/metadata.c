/* The numbers of fields and enumerations are those of parquet.thrift, in apache/parquet-format. */
#include "proto/formats/parquet/metadata.h"

#include <string.h>

#include "proto/formats/parquet/thrift.h"

#define DICTIONARY_SIZE 256

enum physical_type {
    TYPE_BOOLEAN = 0,
    TYPE_INT32 = 1,
    TYPE_INT64 = 2,
    TYPE_FLOAT = 4,
    TYPE_DOUBLE = 5,
    TYPE_BYTE_ARRAY = 6,
    TYPE_FIXED_LEN_BYTE_ARRAY = 7,
};

enum encoding_id {
    ENCODING_PLAIN = 0,
    ENCODING_RLE = 3,
    ENCODING_RLE_DICTIONARY = 8,
};

enum page_type {
    PAGE_DATA = 0,
    PAGE_DICTIONARY = 2,
};

enum repetition {
    REQUIRED = 0,
    OPTIONAL = 1,
    REPEATED = 2,
};

/* The older way to say what a column means. Wider integers follow the 8-bit ones. */
enum converted_type {
    CONVERTED_UTF8 = 0,
    CONVERTED_LIST = 3,
    CONVERTED_UINT_8 = 11,
    CONVERTED_INT_8 = 15,
};

/* The newer: the members of a union. */
enum logical_type {
    LOGICAL_STRING = 1,
    LOGICAL_LIST = 3,
    LOGICAL_INTEGER = 10,
    LOGICAL_FLOAT16 = 15,
};

static bool is_integer(const struct dtype *dtype)
{
    return dtype_in(dtype, DTYPES_INTEGER);
}

static bool is_list(const struct parquet_column *column)
{
    return column->kind == PARQUET_LISTS || column->kind == PARQUET_RAGGED_LISTS;
}

static bool is_of_images(const struct parquet_column *column)
{
    return column->kind == PARQUET_IMAGES || column->kind == PARQUET_PATHS;
}

static enum physical_type physical_type(const struct parquet_column *column)
{
    const struct dtype *dtype = column->dtype;
    if (is_of_images(column))
        return TYPE_BYTE_ARRAY;
    if (is_integer(dtype))
        return dtype->size == 8 ? TYPE_INT64 : TYPE_INT32;
    switch (dtype_id(dtype)) {
    case DTYPE_BOOL:
        return TYPE_BOOLEAN;
    case DTYPE_FLOAT16:
        return TYPE_FIXED_LEN_BYTE_ARRAY;
    case DTYPE_FLOAT32:
        return TYPE_FLOAT;
    default:
        return TYPE_DOUBLE;
    }
}

enum coding parquet_coding(const struct parquet_column *column)
{
    if (column->dtype->kind == KIND_BOOL)
        return column->kind == PARQUET_RAGGED_LISTS ? CODING_RUNS : CODING_PACKED;
    return is_integer(column->dtype) && column->dtype->size == 2 ? CODING_WIDENED : CODING_NONE;
}

unsigned parquet_value_bits(const struct parquet_column *column)
{
    const enum coding coding = parquet_coding(column);
    if (coding == CODING_PACKED)
        return 1;
    return (coding == CODING_NONE ? 8 : 16) * column->dtype->size;
}

static bool has_dictionary(const struct parquet_column *column)
{
    return !is_of_images(column) && is_integer(column->dtype) && column->dtype->size == 1 &&
           column->width > 0;
}

/* An empty list counts as a value, and so does a null. */
uint64_t parquet_count_values(const struct parquet_column *column, uint64_t rows)
{
    return column->width > 0 ? rows * column->width : rows;
}

static size_t written(const struct thrift *thrift, const uint8_t *out)
{
    return (size_t)(thrift->at - out);
}

static void write_u32(struct thrift *out, uint64_t value)
{
    const uint32_t word = (uint32_t)value;
    out->at = mempcpy(out->at, &word, sizeof word);
}

/* Pages */

typedef void number_writer(struct thrift *out, int id, uint64_t value);

static void begin_page_header(struct thrift *out, enum page_type type, uint64_t bytes,
                              number_writer *write_number)
{
    thrift_i32(out, 1, type);
    write_number(out, 2, bytes); /* uncompressed_page_size */
    write_number(out, 3, bytes); /* compressed_page_size */
}

static void write_dictionary_header(struct thrift *out)
{
    begin_page_header(out, PAGE_DICTIONARY, DICTIONARY_SIZE * sizeof(int32_t), thrift_i32);
    thrift_struct(out, 7); /* dictionary_page_header */
    thrift_i32(out, 1, DICTIONARY_SIZE);
    thrift_i32(out, 2, ENCODING_PLAIN);
    thrift_end(out);
    thrift_end(out);
}

uint64_t parquet_dictionary_bytes(const struct parquet_column *column)
{
    if (!has_dictionary(column))
        return 0;
    uint8_t header[PARQUET_PART_BYTES];
    struct thrift thrift = {.at = header};
    write_dictionary_header(&thrift);
    return written(&thrift, header) + DICTIONARY_SIZE * sizeof(int32_t);
}

size_t parquet_write_dictionary(const struct parquet_column *column, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    write_dictionary_header(&thrift);
    for (uint64_t byte = 0; byte < DICTIONARY_SIZE; byte++) {
        const bool is_negative = column->dtype->kind == KIND_SIGNED && byte > INT8_MAX;
        write_u32(&thrift, is_negative ? byte - DICTIONARY_SIZE : byte);
    }
    return written(&thrift, out);
}

/* So many equal levels. */
static void write_run(struct thrift *out, uint64_t count, unsigned level)
{
    thrift_varint(out, 2 * count);
    thrift_byte(out, level);
}

/* A value's repetition level is 0 if it begins a row, and else 1. */
static void write_repetitions(struct thrift *out, uint64_t values)
{
    write_run(out, 1, 0);
    if (values > 1)
        write_run(out, values - 1, 1);
}

/* A list's definition level is 1 for each value, or one 0 if the list is empty. */
static void write_row_definitions(struct thrift *out, uint64_t values)
{
    write_run(out, values > 0 ? values : 1, values > 0);
}

/* Levels follow their length. This leaves room for it, and returns their start for end_levels. */
static uint8_t *begin_levels(struct thrift *out)
{
    out->at += sizeof(uint32_t);
    return out->at;
}

static void end_levels(const struct thrift *out, uint8_t *start)
{
    write_u32(&(struct thrift){.at = start - sizeof(uint32_t)}, written(out, start));
}

/* Of rows that are all alike. A null path has the level 1: its image is there. */
static void write_definitions(struct thrift *out, const struct parquet_column *column,
                              uint64_t rows)
{
    uint8_t *start = begin_levels(out);
    write_run(out, parquet_count_values(column, rows),
              column->width > 0 || column->kind == PARQUET_PATHS);
    end_levels(out, start);
}

static enum encoding_id value_encoding(const struct parquet_column *column)
{
    if (has_dictionary(column))
        return ENCODING_RLE_DICTIONARY;
    return parquet_coding(column) == CODING_RUNS ? ENCODING_RLE : ENCODING_PLAIN;
}

/* With padded numbers, a header has the same size on every page. */
static void write_data_header(struct thrift *out, const struct parquet_column *column,
                              uint64_t values, uint64_t bytes, number_writer *write_number)
{
    begin_page_header(out, PAGE_DATA, bytes, write_number);
    thrift_struct(out, 5); /* data_page_header */
    write_number(out, 1, values);
    thrift_i32(out, 2, value_encoding(column));
    thrift_i32(out, 3, ENCODING_RLE); /* of definition levels */
    thrift_i32(out, 4, ENCODING_RLE); /* of repetition levels */
    thrift_end(out);
    thrift_end(out);
}

struct parquet_page parquet_page(const struct parquet_column *column, uint64_t rows)
{
    const uint64_t values = rows * column->width;
    struct parquet_page page = {
        .value_bytes = (values * parquet_value_bits(column) + 7) / 8,
    };
    struct thrift middle = {.at = page.middle};
    if (is_list(column)) {
        struct thrift levels = {.at = page.row_levels};
        write_repetitions(&levels, column->width);
        page.row_level_bytes = written(&levels, page.row_levels);
    }
    if (column->kind != PARQUET_SCALARS)
        write_definitions(&middle, column, rows);
    if (has_dictionary(column)) {
        /* The indices have 8 bits, and are one bit-packed run, which counts them in eights. */
        const uint64_t eights = (values + 7) / 8;
        thrift_byte(&middle, 8);
        thrift_varint(&middle, 2 * eights + 1);
        page.padding = 8 * eights - values;
    }
    page.middle_bytes = written(&middle, page.middle);

    const uint64_t level_bytes = rows * page.row_level_bytes;
    const uint64_t after_head = level_bytes + page.middle_bytes + page.value_bytes + page.padding;
    struct thrift head = {.at = page.head};
    const uint64_t count = parquet_count_values(column, rows);
    if (is_list(column)) {
        write_data_header(&head, column, count, sizeof(uint32_t) + after_head, thrift_i32);
        write_u32(&head, level_bytes);
    } else {
        write_data_header(&head, column, count, after_head, thrift_i32);
    }
    page.head_bytes = written(&head, page.head);
    page.bytes = page.head_bytes + after_head;
    return page;
}

size_t parquet_row_level_bytes(uint64_t values)
{
    uint8_t levels[PARQUET_ROW_LEVEL_BYTES];
    struct thrift thrift = {.at = levels};
    write_repetitions(&thrift, values);
    write_row_definitions(&thrift, values);
    return written(&thrift, levels);
}

/* As many zeros as a bit-packed run may need to reach a multiple of 8. */
size_t parquet_uneven_padding(const struct parquet_column *column)
{
    return has_dictionary(column) ? 7 : 0;
}

static void write_ragged_levels(struct thrift *out, const struct parquet_uneven_page *page)
{
    uint8_t *start = begin_levels(out);
    for (uint64_t row = 0; row < page->rows; row++)
        write_repetitions(out, page->row_values[row]);
    end_levels(out, start);
    start = begin_levels(out);
    for (uint64_t row = 0; row < page->rows; row++)
        write_row_definitions(out, page->row_values[row]);
    end_levels(out, start);
}

/* The definition level 2 says that both an image and its bytes are there. */
static void write_image_levels(struct thrift *out, uint64_t rows)
{
    uint8_t *start = begin_levels(out);
    thrift_padded_varint(out, 2 * rows);
    thrift_byte(out, 2);
    end_levels(out, start);
}

size_t parquet_write_uneven_head(const struct parquet_uneven_page *page, uint8_t *out)
{
    const struct parquet_column *column = page->column;
    struct thrift thrift = {.at = out};
    write_data_header(&thrift, column, 0, 0, thrift_padded_i32); /* to learn its size */
    if (page->rows > 0)
        write_data_header(&(struct thrift){.at = out}, column, page->value_count,
                          page->bytes - written(&thrift, out), thrift_padded_i32);
    if (column->kind == PARQUET_IMAGES)
        write_image_levels(&thrift, page->rows);
    else
        write_ragged_levels(&thrift, page);
    if (has_dictionary(column)) {
        thrift_byte(&thrift, 8);
        thrift_padded_varint(&thrift, 2 * divide_up(page->value_bytes, 8) + 1);
    } else if (parquet_coding(column) == CODING_RUNS) {
        write_u32(&thrift, page->value_bytes);
    }
    return written(&thrift, out);
}

/* The footer */

size_t parquet_begin_schema(size_t field_count, size_t nested_count, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    thrift_i32(&thrift, 1, 1); /* version */
    /* The schema is a tree, written depth first. A nested field has three nodes. */
    thrift_list(&thrift, 2, THRIFT_STRUCT, 1 + field_count + 2 * nested_count);
    thrift_struct_item(&thrift);
    thrift_string(&thrift, 4, "schema");
    thrift_i32(&thrift, 5, field_count);
    thrift_end(&thrift);
    return written(&thrift, out);
}

static void write_empty_logical_type(struct thrift *out, enum logical_type type)
{
    thrift_struct(out, 10); /* logicalType */
    thrift_struct(out, (int)type);
    thrift_end(out);
    thrift_end(out);
}

static void write_integer_types(struct thrift *out, const struct dtype *dtype)
{
    const bool is_signed = dtype->kind == KIND_SIGNED;
    const unsigned narrowest = is_signed ? CONVERTED_INT_8 : CONVERTED_UINT_8;
    thrift_i32(out, 6, narrowest + (unsigned)__builtin_ctz(dtype->size));
    thrift_struct(out, 10); /* logicalType */
    thrift_struct(out, LOGICAL_INTEGER);
    thrift_i8(out, 1, 8 * dtype->size);
    thrift_bool(out, 2, is_signed);
    thrift_end(out);
    thrift_end(out);
}

static const char *leaf_name(const struct parquet_column *column)
{
    if (is_of_images(column))
        return column->kind == PARQUET_IMAGES ? "bytes" : "path";
    return is_list(column) ? "element" : column->name;
}

static void write_leaf(struct thrift *out, const struct parquet_column *column)
{
    const struct dtype *dtype = column->dtype;
    const bool is_half = dtype_id(dtype) == DTYPE_FLOAT16;
    thrift_struct_item(out);
    thrift_i32(out, 1, physical_type(column));
    if (is_half)
        thrift_i32(out, 2, dtype->size); /* type_length */
    thrift_i32(out, 3, is_of_images(column) ? OPTIONAL : REQUIRED);
    thrift_string(out, 4, leaf_name(column));
    if (column->kind == PARQUET_PATHS) {
        thrift_i32(out, 6, CONVERTED_UTF8);
        write_empty_logical_type(out, LOGICAL_STRING);
    } else if (is_half) {
        write_empty_logical_type(out, LOGICAL_FLOAT16);
    } else if (is_integer(dtype) && column->kind != PARQUET_IMAGES) {
        write_integer_types(out, dtype);
    }
    thrift_end(out);
}

static void begin_parent(struct thrift *out, enum repetition repetition, const char *name,
                         uint64_t children)
{
    thrift_struct_item(out);
    thrift_i32(out, 3, repetition);
    thrift_string(out, 4, name);
    thrift_i32(out, 5, children);
}

size_t parquet_describe_column(const struct parquet_column *column, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    if (is_list(column)) {
        begin_parent(&thrift, REQUIRED, column->name, 1);
        thrift_i32(&thrift, 6, CONVERTED_LIST);
        write_empty_logical_type(&thrift, LOGICAL_LIST);
        thrift_end(&thrift);
        begin_parent(&thrift, REPEATED, "list", 1);
        thrift_end(&thrift);
    } else if (column->kind == PARQUET_IMAGES) {
        begin_parent(&thrift, OPTIONAL, column->name, 2);
        thrift_end(&thrift);
    }
    write_leaf(&thrift, column);
    return written(&thrift, out);
}

size_t parquet_begin_groups(uint64_t rows, uint64_t group_count, uint8_t *out)
{
    struct thrift thrift = {.at = out, .last_ids = {2}}; /* after the schema */
    thrift_i64(&thrift, 3, rows);
    thrift_list(&thrift, 4, THRIFT_STRUCT, group_count);
    return written(&thrift, out);
}

size_t parquet_begin_group(size_t column_count, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    thrift_list(&thrift, 1, THRIFT_STRUCT, column_count);
    return written(&thrift, out);
}

static void write_encodings(struct thrift *out, const struct parquet_column *column)
{
    thrift_list(out, 2, THRIFT_I32, has_dictionary(column) ? 3 : 2);
    thrift_i32_item(out, ENCODING_PLAIN);
    thrift_i32_item(out, ENCODING_RLE);
    if (has_dictionary(column))
        thrift_i32_item(out, ENCODING_RLE_DICTIONARY);
}

static void write_path(struct thrift *out, const struct parquet_column *column)
{
    const uint64_t parents = is_list(column) ? 2 : is_of_images(column);
    thrift_list(out, 3, THRIFT_STRING, parents + 1);
    if (parents > 0)
        thrift_string_item(out, column->name);
    if (parents > 1)
        thrift_string_item(out, "list");
    thrift_string_item(out, leaf_name(column));
}

size_t parquet_describe_chunk(const struct parquet_column *column, uint64_t values, uint64_t offset,
                              uint64_t bytes, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    thrift_i64(&thrift, 2, 0); /* file_offset, which is deprecated */
    thrift_struct(&thrift, 3); /* meta_data */
    thrift_i32(&thrift, 1, physical_type(column));
    write_encodings(&thrift, column);
    write_path(&thrift, column);
    thrift_i32(&thrift, 4, 0); /* codec: uncompressed */
    thrift_i64(&thrift, 5, values);
    thrift_i64(&thrift, 6, bytes);                                     /* uncompressed */
    thrift_i64(&thrift, 7, bytes);                                     /* compressed */
    thrift_i64(&thrift, 9, offset + parquet_dictionary_bytes(column)); /* of the first data page */
    if (has_dictionary(column))
        thrift_i64(&thrift, 11, offset); /* of the dictionary */
    thrift_end(&thrift);
    thrift_end(&thrift);
    return written(&thrift, out);
}

size_t parquet_end_group(uint64_t rows, uint64_t bytes, uint8_t *out)
{
    struct thrift thrift = {.at = out, .last_ids = {1}}; /* after the columns */
    thrift_i64(&thrift, 2, bytes);
    thrift_i64(&thrift, 3, rows);
    thrift_end(&thrift);
    return written(&thrift, out);
}

size_t parquet_end_footer(uint64_t footer_bytes, const char *features, uint8_t *out)
{
    struct thrift thrift = {.at = out, .last_ids = {4}}; /* after the row groups */
    if (features) {
        thrift_list(&thrift, 5, THRIFT_STRUCT, 1); /* key_value_metadata */
        thrift_struct_item(&thrift);
        thrift_string(&thrift, 1, "huggingface");
        thrift_string(&thrift, 2, features);
        thrift_end(&thrift);
    }
    thrift_string(&thrift, 6, "tensorwell"); /* created_by */
    thrift_end(&thrift);
    write_u32(&thrift, footer_bytes + written(&thrift, out));
    thrift.at = mempcpy(thrift.at, PARQUET_MAGIC, PARQUET_MAGIC_BYTES);
    return written(&thrift, out);
}
