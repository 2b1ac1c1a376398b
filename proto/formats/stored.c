#include "proto/formats/stored.h"

#include <string.h>

enum format stored_format(struct text prefix)
{
    if (npy_begins(prefix))
        return FORMAT_NPY;
    if (safetensors_begins(prefix))
        return FORMAT_SAFETENSORS;
    return FORMAT_RAW;
}

bool stored_header_length(enum format format, struct text prefix, size_t *length,
                          struct error *error)
{
    if (format == FORMAT_NPY)
        return npy_header_length(prefix, length, error);
    return safetensors_header_length(prefix, length, error);
}

bool fail_header(struct error *error, const char *format, const char *cause)
{
    return fail(error, STATUS_INVALID, "the %s header is damaged: %s", format, cause);
}

bool header_take(struct text *rest, const char *token)
{
    const size_t length = strlen(token);
    while (rest->length > 0 && *rest->data && strchr(" \t\r\n", *rest->data))
        *rest = (struct text){rest->data + 1, rest->length - 1};
    if (rest->length < length || memcmp(rest->data, token, length) != 0)
        return false;
    *rest = (struct text){rest->data + length, rest->length - length};
    return true;
}

bool header_is_finished(struct text rest)
{
    return header_take(&rest, "") && rest.length == 0;
}
