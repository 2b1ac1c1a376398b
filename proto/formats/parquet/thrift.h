/* Writes Thrift's compact protocol, as far as Parquet needs it, to memory that is large enough. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define THRIFT_MAX_DEPTH 8

enum thrift_type {
    THRIFT_TRUE = 1,
    THRIFT_FALSE = 2,
    THRIFT_I8 = 3,
    THRIFT_I32 = 5,
    THRIFT_I64 = 6,
    THRIFT_STRING = 8,
    THRIFT_LIST = 9,
    THRIFT_STRUCT = 12,
};

/* Set `at` and zero the rest: that is the start of a struct. A struct's fields must come in the
 * order of their ids, at most 15 apart. No number is negative. */
struct thrift {
    uint8_t *at;
    int depth;
    int last_ids[THRIFT_MAX_DEPTH]; /* in each struct that is open */
};

void thrift_byte(struct thrift *out, unsigned byte);
void thrift_varint(struct thrift *out, uint64_t value);
/* Always 5 bytes. Under 2^32. */
void thrift_padded_varint(struct thrift *out, uint64_t value);

/* Fields. */
void thrift_bool(struct thrift *out, int id, bool value);
void thrift_i8(struct thrift *out, int id, unsigned value);
void thrift_i32(struct thrift *out, int id, uint64_t value);
/* Always 5 bytes after the field's own. */
void thrift_padded_i32(struct thrift *out, int id, uint64_t value);
/* Always 9 bytes after the field's own, so a struct's size does not depend on it. Under 2^62. */
void thrift_i64(struct thrift *out, int id, uint64_t value);
void thrift_string(struct thrift *out, int id, const char *string);
/* thrift_end closes it. */
void thrift_struct(struct thrift *out, int id);
/* So many items must follow. */
void thrift_list(struct thrift *out, int id, enum thrift_type type, uint64_t count);

/* Items of a list. */
void thrift_i32_item(struct thrift *out, uint64_t value);
void thrift_string_item(struct thrift *out, const char *string);
void thrift_struct_item(struct thrift *out);

void thrift_end(struct thrift *out);
