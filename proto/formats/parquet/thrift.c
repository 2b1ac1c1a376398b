#include "proto/formats/parquet/thrift.h"

#include <assert.h>
#include <string.h>

#define PADDED_32_BYTES 5
#define PADDED_64_BYTES 9
#define LONG_LIST 15 /* from here on, a list's count follows its first byte */

void thrift_byte(struct thrift *out, unsigned byte)
{
    *out->at++ = (uint8_t)byte;
}

void thrift_varint(struct thrift *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        thrift_byte(out, 0x80 | (value & 0x7f));
    thrift_byte(out, (unsigned)value);
}

static void write_padded(struct thrift *out, uint64_t value, int bytes)
{
    for (int k = 1; k < bytes; k++, value >>= 7)
        thrift_byte(out, 0x80 | (value & 0x7f));
    assert(value < 0x80);
    thrift_byte(out, (unsigned)value);
}

void thrift_padded_varint(struct thrift *out, uint64_t value)
{
    write_padded(out, value, PADDED_32_BYTES);
}

static void begin_field(struct thrift *out, int id, enum thrift_type type)
{
    const int step = id - out->last_ids[out->depth];
    assert(step > 0 && step <= 15);
    thrift_byte(out, (unsigned)step << 4 | type);
    out->last_ids[out->depth] = id;
}

void thrift_bool(struct thrift *out, int id, bool value)
{
    begin_field(out, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_i8(struct thrift *out, int id, unsigned value)
{
    begin_field(out, id, THRIFT_I8);
    thrift_byte(out, value);
}

void thrift_i32(struct thrift *out, int id, uint64_t value)
{
    begin_field(out, id, THRIFT_I32);
    thrift_i32_item(out, value);
}

void thrift_padded_i32(struct thrift *out, int id, uint64_t value)
{
    begin_field(out, id, THRIFT_I32);
    thrift_padded_varint(out, 2 * value);
}

void thrift_i64(struct thrift *out, int id, uint64_t value)
{
    begin_field(out, id, THRIFT_I64);
    write_padded(out, 2 * value, PADDED_64_BYTES); /* the lowest bit is the sign */
}

void thrift_string(struct thrift *out, int id, const char *string)
{
    begin_field(out, id, THRIFT_STRING);
    thrift_string_item(out, string);
}

void thrift_struct(struct thrift *out, int id)
{
    begin_field(out, id, THRIFT_STRUCT);
    thrift_struct_item(out);
}

void thrift_list(struct thrift *out, int id, enum thrift_type type, uint64_t count)
{
    begin_field(out, id, THRIFT_LIST);
    if (count < LONG_LIST) {
        thrift_byte(out, (unsigned)count << 4 | type);
    } else {
        thrift_byte(out, LONG_LIST << 4 | type);
        thrift_varint(out, count);
    }
}

void thrift_i32_item(struct thrift *out, uint64_t value)
{
    assert(value <= INT32_MAX);
    thrift_varint(out, 2 * value);
}

void thrift_string_item(struct thrift *out, const char *string)
{
    const size_t length = strlen(string);
    thrift_varint(out, length);
    out->at = mempcpy(out->at, string, length);
}

void thrift_struct_item(struct thrift *out)
{
    assert(out->depth + 1 < THRIFT_MAX_DEPTH);
    out->last_ids[++out->depth] = 0;
}

void thrift_end(struct thrift *out)
{
    thrift_byte(out, 0);
    out->depth--;
}
