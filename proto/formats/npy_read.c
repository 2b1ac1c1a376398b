/* An npy header is the magic, a major and a minor version, the length of a text, and the text:
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
 *
 * The length has 2 bytes in version 1, and 4 in the later versions. */
#include <ctype.h>
#include <string.h>

#include "proto/formats/stored.h"

#define MAGIC "\x93NUMPY"
#define MAGIC_BYTES 6
#define LENGTH_START 8
#define TEXT_START_V1 10
#define TEXT_START_V2 12
#define MAX_AXES 64 /* as in NumPy */

static bool fail_npy(struct error *error, const char *cause)
{
    return fail_header(error, "npy", cause);
}

bool npy_begins(struct text prefix)
{
    return prefix.length >= MAGIC_BYTES && memcmp(prefix.data, MAGIC, MAGIC_BYTES) == 0;
}

static size_t text_start(struct text header)
{
    return header.data[MAGIC_BYTES] == 1 ? TEXT_START_V1 : TEXT_START_V2;
}

bool npy_header_length(struct text prefix, size_t *length, struct error *error)
{
    if (prefix.length < TEXT_START_V2)
        return fail_npy(error, "the file ends inside it");
    const char major = prefix.data[MAGIC_BYTES], minor = prefix.data[MAGIC_BYTES + 1];
    if (!npy_begins(prefix) || major < 1 || major > 3 || minor != 0)
        return fail_npy(error, "it does not start with \\x93NUMPY and a version from 1 to 3");
    uint64_t text_length = 0;
    memcpy(&text_length, prefix.data + LENGTH_START, text_start(prefix) - LENGTH_START);
    *length = text_start(prefix) + text_length;
    if (text_length < 2 || text_length > MAX_STORED_HEADER_BYTES)
        return fail_npy(error, "its length is impossible");
    return true;
}

/* Takes a quoted string, and leaves its escapes as they are. */
static bool take_string(struct text *rest, struct text *string)
{
    header_take(rest, "u"); /* from Python 2 */
    if (!header_take(rest, "'") && !header_take(rest, "\""))
        return false;
    const char quote = rest->data[-1];
    size_t end = 0;
    while (end < rest->length && rest->data[end] != quote)
        end += rest->data[end] == '\\' ? 2 : 1;
    if (end >= rest->length)
        return false;
    *string = (struct text){rest->data, end};
    *rest = (struct text){rest->data + end + 1, rest->length - end - 1};
    return true;
}

/* Passes over the fields of a structured dtype, up to the list's closing bracket. */
static bool skip_fields(struct text *rest)
{
    for (size_t depth = 1; depth > 0;) {
        struct text string;
        if (header_take(rest, "["))
            depth++;
        else if (header_take(rest, "]"))
            depth--;
        else if (rest->length > 0 && strchr("(),0123456789L", rest->data[0]))
            *rest = (struct text){rest->data + 1, rest->length - 1};
        else if (!take_string(rest, &string))
            return false;
    }
    return true;
}

/* Sets the dtype and the byte order from `type`. False if NumPy has no such type. */
static bool find_dtype(struct stored_tensor *tensor)
{
    const bool has_order = tensor->type[0] && strchr("<>=|", tensor->type[0]);
    const char *code = tensor->type + has_order; /* a kind and a size, such as f4 */
    if (strcmp(code, "V1") == 0) {               /* any float8 */
        strcpy(tensor->type, "|V1");
        return true;
    }
    tensor->big_endian = tensor->type[0] == '>' && code[0] != 'V'; /* opaque bytes have no order */
    if (strcmp(code, "f1") == 0) /* as np.save writes float8_e5m2 */
        tensor->dtype = &dtypes[DTYPE_E5M2];
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (!tensor->dtype &&
            (strcmp(code, dtype->npy + 1) == 0 || strcmp(tensor->type, dtype->name) == 0))
            tensor->dtype = dtype;
    /* Long doubles, strings, opaque bytes and times are valid, though no tensor has them. */
    return tensor->dtype || strcmp(code, "f16") == 0 || strcmp(code, "c32") == 0 ||
           (code[0] && strchr("SUVMm", code[0]) && isdigit((unsigned char)code[1]));
}

static bool read_descr(struct text *rest, struct stored_tensor *tensor, struct error *error)
{
    struct text descr;
    if (header_take(rest, "[")) {
        strcpy(tensor->type, "record");
        return skip_fields(rest) || fail_npy(error, "descr is not a list of fields");
    }
    if (!take_string(rest, &descr))
        return fail_npy(error, "descr is neither a string nor a list of fields");
    snprintf(tensor->type, sizeof tensor->type, "%.*s", QUOTE(descr));
    if (find_dtype(tensor))
        return true;
    char cause[96];
    snprintf(cause, sizeof cause, "descr is '%s', not a kind and size such as '<f4'", tensor->type);
    return fail_npy(error, cause);
}

static bool read_order(struct text *rest, struct stored_tensor *tensor, struct error *error)
{
    tensor->column_major = header_take(rest, "True");
    return tensor->column_major || header_take(rest, "False") ||
           fail_npy(error, "fortran_order is neither True nor False");
}

/* Takes decimal digits, and the L that Python 2 may put after them. */
static bool take_extent(struct text *rest, int64_t *extent)
{
    *extent = 0;
    if (!header_take(rest, "0")) {
        for (; rest->length > 0 && isdigit((unsigned char)*rest->data);
             rest->data++, rest->length--)
            if (__builtin_mul_overflow(*extent, 10, extent) ||
                __builtin_add_overflow(*extent, *rest->data - '0', extent))
                return false;
        if (*extent == 0)
            return false;
    }
    header_take(rest, "L");
    return true;
}

static bool read_shape(struct text *rest, struct stored_tensor *tensor, struct error *error)
{
    static const char complaint[] = "the shape is not a tuple of at most 64 counts";
    if (!header_take(rest, "("))
        return fail_npy(error, complaint);
    for (int64_t extent = 0; !header_take(rest, ")");) {
        if (tensor->rank == MAX_AXES || !take_extent(rest, &extent))
            return fail_npy(error, complaint);
        if (tensor->rank < MAX_RANK)
            tensor->shape[tensor->rank] = (uint64_t)extent;
        tensor->rank++;
        if (!header_take(rest, ",")) /* (3) is no tuple */
            return (tensor->rank > 1 && header_take(rest, ")")) || fail_npy(error, complaint);
    }
    return true;
}

/* NumPy bounds the size even of an empty array, counting its empty axes as 1. */
static bool check_size(const struct stored_tensor *tensor, struct error *error)
{
    int64_t bytes = tensor->dtype ? tensor->dtype->size : 1;
    for (int axis = 0; axis < tensor->rank && axis < MAX_RANK; axis++)
        if (tensor->shape[axis] > 0 && __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            return fail_npy(error, "no file is as large as its shape");
    return true;
}

static const struct field {
    const char *key;
    bool (*read)(struct text *rest, struct stored_tensor *tensor, struct error *error);
} fields[] = {
    {.key = "descr", .read = read_descr},
    {.key = "fortran_order", .read = read_order},
    {.key = "shape", .read = read_shape},
};

bool npy_read(struct text header, struct stored_tensor *tensor, struct error *error)
{
    static const char complaint[] = "it is not a dictionary of descr, fortran_order and shape";
    struct text rest = {header.data + text_start(header), header.length - text_start(header)};
    bool seen[COUNT_OF(fields)] = {false};
    *tensor = (struct stored_tensor){0};
    if (memchr(rest.data, '\0', rest.length))
        return fail_npy(error, "it holds a NUL byte");
    for (size_t count = 0; count < COUNT_OF(fields); count++) {
        struct text key;
        if (!header_take(&rest, count == 0 ? "{" : ",") || !take_string(&rest, &key) ||
            !header_take(&rest, ":"))
            return fail_npy(error, complaint);
        size_t k = 0;
        while (k < COUNT_OF(fields) && !text_equals(key, fields[k].key))
            k++;
        if (k == COUNT_OF(fields) || seen[k])
            return fail_npy(error, complaint);
        seen[k] = true;
        if (!fields[k].read(&rest, tensor, error))
            return false;
    }
    header_take(&rest, ",");
    if (!header_take(&rest, "}") || !header_is_finished(rest))
        return fail_npy(error, complaint);
    return check_size(tensor, error);
}
