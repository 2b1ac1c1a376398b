#include "proto/formats/format.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "memory is written out as it is");

static const struct file_format raw_format = {
    .info = &formats[FORMAT_RAW],
    .extension = "bin",
    .aliases = "bin",
    .holds_one_tensor = true,
    .takes_column_major = true,
};

/* Text has no layout: see json_file.c. */
static const struct file_format json_format = {
    .info = &formats[FORMAT_JSON],
    .holds_one_tensor = true,
};

const struct file_format *const file_formats[] = {
    &tar_format, &parquet_format,  &safetensors_format, &npy_format,
    &raw_format, &protobuf_format, &json_format,        NULL,
};

const struct file_format *file_format_of(enum format format)
{
    const struct file_format *const *row = file_formats;
    while (*row && (*row)->info != &formats[format])
        row++;
    assert(*row);
    return *row;
}

struct segment array_segment_at(const struct file_layout *layout, const struct segment_query *query)
{
    const struct array_layout *arrays = (const struct array_layout *)layout;
    if (query->offset < arrays->header.length)
        return bytes_segment(arrays->header.data, arrays->header.length, query->offset);
    const uint64_t at = query->offset - arrays->header.length;
    /* Of several tensors that start there, the last: the others are empty. */
    const size_t k = offset_at_or_before(arrays->offsets, arrays->count, at);
    const uint64_t length = min_u64(arrays->offsets[k + 1] - at, query->end - query->offset);
    const uint64_t offset = at - arrays->offsets[k];
    return (struct segment){
        .kind = SEGMENT_TENSOR,
        .length = length,
        .tensor = k,
        .offset = offset,
        .stop = offset + length,
    };
}

const struct array_layout *array_lay_out(const struct file_format *format,
                                         const struct file_contents *contents, struct arena *arena,
                                         struct error *error)
{
    const size_t count = contents->count;
    struct array_layout *arrays = arena_alloc(arena, sizeof *arrays, error);
    uint64_t *offsets = arrays ? arena_alloc(arena, (count + 1) * sizeof *offsets, error) : NULL;
    struct buffer header = {0};
    if (!offsets)
        return NULL;
    if (format->write_header && (!format->write_header(contents, &header, error) ||
                                 !arena_adopt(arena, header.data, header.length, error)))
        return NULL;
    for (size_t k = 0; k < count; k++) {
        const struct stored_tensor tensor = contents->describe(contents->context, k);
        offsets[k + 1] = offsets[k] + bytes_from_axis(&tensor, 0);
    }
    *arrays = (struct array_layout){
        .layout = {.size = header.length + offsets[count], .segment_at = array_segment_at},
        .header = {.data = (const uint8_t *)header.data, .length = header.length},
        .count = count,
        .offsets = offsets,
    };
    return arrays;
}

bool check_dataset_file_size(uint128 bytes, struct error *error)
{
    return bytes < MAX_DATASET_FILE_BYTES ||
           fail_key(error, "per_file", "a file must be under 2^62 bytes; put fewer samples in it");
}
