/* NumPy's .npy files. */
#include <string.h>

#include "proto/formats/format.h"

/* Version 1: the magic, the version, and the length of the text in 2 bytes. */
#define MAGIC "\x93NUMPY"
#define TEXT_START_V1 10

bool npy_write_header(const struct stored_tensor *tensor, struct buffer *header,
                      struct error *error)
{
    char text[sizeof(struct shape_text) + 80];
    int length =
        snprintf(text, sizeof text, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s%s), }",
                 tensor->dtype->npy, tensor->column_major ? "True" : "False",
                 shape_text(tensor->shape, tensor->rank, ", ").text, tensor->rank == 1 ? "," : "");
    /* Spaces and a newline pad the header to a multiple of 64 bytes. */
    int padded = (TEXT_START_V1 + length + 1 + 63) / 64 * 64 - TEXT_START_V1;
    if (!buffer_open_short(header, error))
        return false;
    fprintf(header->file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1,
            text);
    return buffer_finish(header, error);
}

void npy_shorten(uint8_t *header, size_t header_bytes, uint64_t extent)
{
    char *const newline = (char *)header + header_bytes - 1;
    char *const number = (char *)rawmemchr(header + TEXT_START_V1, '(') + 1;
    char *const comma = rawmemchr(number, ',');
    char *first = comma; /* of the new digits */
    do {
        *--first = (char)('0' + extent % 10);
        extent /= 10;
    } while (extent > 0);
    memmove(number, first, (size_t)(newline - first));
    memset(newline - (first - number), ' ', (size_t)(first - number));
}

static bool write_header(const struct file_contents *contents, struct buffer *header,
                         struct error *error)
{
    const struct stored_tensor tensor = contents->describe(contents->context, 0);
    return npy_write_header(&tensor, header, error);
}

const struct file_format npy_format = {
    .info = &formats[FORMAT_NPY],
    .extension = "npy",
    .aliases = "",
    .holds_one_tensor = true,
    .takes_column_major = true,
    .write_header = write_header,
};
