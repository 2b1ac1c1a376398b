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
    REPEATED = 2,
};

/* The older way to say what a column means. Wider integers follow the 8-bit ones. */
enum converted_type {
    CONVERTED_LIST = 3,
    CONVERTED_UINT_8 = 11,
    CONVERTED_INT_8 = 15,
};

/* The newer: the members of a union. */
enum logical_type {
    LOGICAL_LIST = 3,
    LOGICAL_INTEGER = 10,
    LOGICAL_FLOAT16 = 15,
};

static bool is_integer(const struct dtype *dtype)
{
    return dtype_in(dtype, DTYPES_INTEGER);
}

static enum physical_type physical_type(const struct dtype *dtype)
{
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

unsigned parquet_value_bits(const struct dtype *dtype)
{
    if (dtype->kind == KIND_BOOL)
        return 1;
    if (is_integer(dtype) && dtype->size == 2)
        return 32;
    return 8 * dtype->size;
}

static bool has_dictionary(const struct parquet_column *column)
{
    return is_integer(column->dtype) && column->dtype->size == 1 && column->width > 0;
}

/* An empty list counts as a value. */
static uint64_t count_values(const struct parquet_column *column, uint64_t rows)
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

static void begin_page_header(struct thrift *out, enum page_type type, uint64_t bytes)
{
    thrift_i32(out, 1, type);
    thrift_i32(out, 2, bytes); /* uncompressed_page_size */
    thrift_i32(out, 3, bytes); /* compressed_page_size */
}

static void write_dictionary_header(struct thrift *out)
{
    begin_page_header(out, PAGE_DICTIONARY, DICTIONARY_SIZE * sizeof(int32_t));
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
static size_t write_row_levels(const struct parquet_column *column, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    write_run(&thrift, 1, 0);
    if (column->width > 1)
        write_run(&thrift, column->width - 1, 1);
    return written(&thrift, out);
}

/* The definition level is 1 for a value, and 0 for an empty list. */
static void write_definitions(struct thrift *out, const struct parquet_column *column,
                              uint64_t rows)
{
    uint8_t run[16];
    struct thrift levels = {.at = run};
    write_run(&levels, count_values(column, rows), column->width > 0);
    write_u32(out, written(&levels, run));
    out->at = mempcpy(out->at, run, written(&levels, run));
}

static void write_data_header(struct thrift *out, const struct parquet_column *column,
                              uint64_t rows, uint64_t bytes)
{
    begin_page_header(out, PAGE_DATA, bytes);
    thrift_struct(out, 5); /* data_page_header */
    thrift_i32(out, 1, count_values(column, rows));
    thrift_i32(out, 2, has_dictionary(column) ? ENCODING_RLE_DICTIONARY : ENCODING_PLAIN);
    thrift_i32(out, 3, ENCODING_RLE); /* of definition levels */
    thrift_i32(out, 4, ENCODING_RLE); /* of repetition levels */
    thrift_end(out);
    thrift_end(out);
}

struct parquet_page parquet_page(const struct parquet_column *column, uint64_t rows)
{
    const uint64_t values = rows * column->width;
    struct parquet_page page = {
        .value_bytes = (values * parquet_value_bits(column->dtype) + 7) / 8,
    };
    struct thrift middle = {.at = page.middle};
    if (column->is_list) {
        page.row_level_bytes = write_row_levels(column, page.row_levels);
        write_definitions(&middle, column, rows);
    }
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
    if (column->is_list) {
        write_data_header(&head, column, rows, sizeof(uint32_t) + after_head);
        write_u32(&head, level_bytes);
    } else {
        write_data_header(&head, column, rows, after_head);
    }
    page.head_bytes = written(&head, page.head);
    page.bytes = page.head_bytes + after_head;
    return page;
}

/* The footer */

size_t parquet_begin_schema(size_t column_count, size_t list_count, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    thrift_i32(&thrift, 1, 1); /* version */
    /* The schema is a tree, written depth first. A list has two more nodes than a scalar. */
    thrift_list(&thrift, 2, THRIFT_STRUCT, 1 + column_count + 2 * list_count);
    thrift_struct_item(&thrift);
    thrift_string(&thrift, 4, "schema");
    thrift_i32(&thrift, 5, column_count);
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

static void write_leaf(struct thrift *out, const char *name, const struct dtype *dtype)
{
    const bool is_half = dtype_id(dtype) == DTYPE_FLOAT16;
    thrift_struct_item(out);
    thrift_i32(out, 1, physical_type(dtype));
    if (is_half)
        thrift_i32(out, 2, dtype->size); /* type_length */
    thrift_i32(out, 3, REQUIRED);
    thrift_string(out, 4, name);
    if (is_half)
        write_empty_logical_type(out, LOGICAL_FLOAT16);
    else if (is_integer(dtype))
        write_integer_types(out, dtype);
    thrift_end(out);
}

static void begin_parent(struct thrift *out, enum repetition repetition, const char *name)
{
    thrift_struct_item(out);
    thrift_i32(out, 3, repetition);
    thrift_string(out, 4, name);
    thrift_i32(out, 5, 1); /* num_children */
}

size_t parquet_describe_column(const struct parquet_column *column, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    if (column->is_list) {
        begin_parent(&thrift, REQUIRED, column->name);
        thrift_i32(&thrift, 6, CONVERTED_LIST);
        write_empty_logical_type(&thrift, LOGICAL_LIST);
        thrift_end(&thrift);
        begin_parent(&thrift, REPEATED, "list");
        thrift_end(&thrift);
    }
    write_leaf(&thrift, column->is_list ? "element" : column->name, column->dtype);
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
    thrift_list(out, 3, THRIFT_STRING, column->is_list ? 3 : 1);
    thrift_string_item(out, column->name);
    if (column->is_list) {
        thrift_string_item(out, "list");
        thrift_string_item(out, "element");
    }
}

size_t parquet_describe_chunk(const struct parquet_column *column, uint64_t rows, uint64_t offset,
                              uint64_t bytes, uint8_t *out)
{
    struct thrift thrift = {.at = out};
    thrift_i64(&thrift, 2, 0); /* file_offset, which is deprecated */
    thrift_struct(&thrift, 3); /* meta_data */
    thrift_i32(&thrift, 1, physical_type(column->dtype));
    write_encodings(&thrift, column);
    write_path(&thrift, column);
    thrift_i32(&thrift, 4, 0); /* codec: uncompressed */
    thrift_i64(&thrift, 5, count_values(column, rows));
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

size_t parquet_end_footer(uint64_t footer_bytes, uint8_t *out)
{
    struct thrift thrift = {.at = out, .last_ids = {4}}; /* after the row groups */
    thrift_string(&thrift, 6, "tensorwell");             /* created_by */
    thrift_end(&thrift);
    write_u32(&thrift, footer_bytes + written(&thrift, out));
    thrift.at = mempcpy(thrift.at, PARQUET_MAGIC, PARQUET_MAGIC_BYTES);
    return written(&thrift, out);
}
