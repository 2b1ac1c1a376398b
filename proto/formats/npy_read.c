#include "proto/formats/npy_read.h"

#include "proto/formats/npy_descr.h"
#include <string.h>

/* A header is the magic, a major and a minor version, the length of a text, and that text: a Python
 * dictionary. The length has 2 bytes in version 1, and 4 in the later ones. */
#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define LENGTH_START 8
#define TEXT_START_V1 10
#define TEXT_START_V2 12
/* The limits of np.load. */
#define MAX_CHARACTERS 10000
#define MAX_AXES 64

bool npy_begins(struct text prefix)
{
    return prefix.length >= MAGIC_BYTES && memcmp(prefix.data, MAGIC, MAGIC_BYTES) == 0;
}

static char major_version(struct text header)
{
    return header.data[MAGIC_BYTES];
}

static size_t text_start(struct text header)
{
    return major_version(header) == 1 ? TEXT_START_V1 : TEXT_START_V2;
}

bool npy_header_length(struct text prefix, size_t *length, struct error *error)
{
    if (prefix.length < TEXT_START_V2)
        return fail_header(error, "npy", "the file ends inside it");
    if (!npy_begins(prefix) || major_version(prefix) < 1 || major_version(prefix) > 3 ||
        prefix.data[MAGIC_BYTES + 1] != 0)
        return fail_header(error, "npy",
                           "it does not start with \\x93NUMPY and a version from 1 to 3");
    uint64_t text_length = 0;
    memcpy(&text_length, prefix.data + LENGTH_START, text_start(prefix) - LENGTH_START);
    *length = text_start(prefix) + text_length;
    return check_text_length(text_length, "npy", error);
}

static bool fail_npy(struct error *error, const char *cause)
{
    return fail_header(error, "npy", cause);
}

/* The text is Latin-1, and from version 3 on UTF-8. */
static bool check_characters(struct text text, bool is_utf8, struct error *error)
{
    size_t characters = 0;
    for (size_t at = 0; at < text.length; at++)
        characters += !is_utf8 || (text.data[at] & 0xc0) != 0x80;
    if (is_utf8 && !text_is_utf8(text))
        return fail_npy(error, "it is not UTF-8");
    if (characters > MAX_CHARACTERS)
        return fail_npy(error, "it is longer than the 10000 characters that np.load takes");
    return true;
}

struct header_values {
    struct literal descr, fortran_order, shape;
};

/* False on an unknown key. A repeated one has its last value, and an absent one is left as it is.
 */
static bool find_values(struct literal dictionary, struct header_values *values)
{
    for (struct literal key; literal_next(&dictionary, &key);) {
        if (strcmp(key.string, "descr") == 0)
            literal_next(&dictionary, &values->descr);
        else if (strcmp(key.string, "fortran_order") == 0)
            literal_next(&dictionary, &values->fortran_order);
        else if (strcmp(key.string, "shape") == 0)
            literal_next(&dictionary, &values->shape);
        else
            return false;
    }
    return true;
}

static bool read_shape(struct literal shape, struct stored_tensor *tensor, struct error *error)
{
    /* NumPy bounds the size even of an empty array, counting its empty axes as 1. */
    int128 bytes = tensor->dtype ? tensor->dtype->size : 1;
    for (struct literal extent; literal_next(&shape, &extent);) {
        if (extent.kind != LITERAL_INTEGER || extent.integer < 0)
            return fail_npy(error, "the shape is not a tuple of counts");
        if (extent.integer > INT64_MAX / bytes)
            return fail_npy(error, "no file is as large as its shape");
        if (extent.integer > 0)
            bytes *= extent.integer;
        stored_add_axis(tensor, (uint64_t)extent.integer);
    }
    return tensor->rank <= MAX_AXES || fail_npy(error, "the shape has more than 64 axes");
}

bool npy_read(struct text header, struct stored_tensor *tensor, struct error *error)
{
    const size_t start = text_start(header);
    const struct text text = {header.data + start, header.length - start};
    const struct literal_source source = {
        .at = text.data, .end = text.data + text.length, .allows_long = major_version(header) < 3};
    struct literal dictionary;
    struct header_values values = {0};
    *tensor = (struct stored_tensor){0};
    if (!check_characters(text, major_version(header) == 3, error))
        return false;
    if (!literal_parse(source, &dictionary) || dictionary.kind != LITERAL_DICTIONARY ||
        !find_values(dictionary, &values) || values.descr.kind == LITERAL_NONE ||
        values.fortran_order.kind != LITERAL_BOOL || values.shape.kind != LITERAL_TUPLE)
        return fail_npy(error, "it is not a dictionary of descr, fortran_order and shape");
    if (!npy_read_descr(values.descr, tensor))
        return fail_npy(error, "descr is not a type that np.load takes");
    tensor->column_major = values.fortran_order.integer != 0;
    return read_shape(values.shape, tensor, error);
}
