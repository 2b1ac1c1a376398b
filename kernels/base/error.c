#include "kernels/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *error, const char *text)
{
    const size_t used = strlen(error->detail);
    const size_t length = strnlen(text, sizeof error->detail - 1 - used);
    memcpy(error->detail + used, text, length);
    error->detail[used + length] = '\0';
}

bool fail(struct error *error, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    error->status = status;
    error->field[0] = '\0';
    error->code = NULL;
    return false;
}

bool fail_key(struct error *error, const char *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    error->status = STATUS_INVALID;
    error->code = NULL;
    snprintf(error->field, sizeof error->field, "%s", field);
    return error_add_context(error, "%s", error->field);
}

bool fail_memory(struct error *error)
{
    return fail(error, STATUS_BUSY, "out of memory");
}

void error_list(struct error *error, const char *item)
{
    size_t length = strlen(error->detail);
    if (length > 0 && error->detail[length - 1] != ' ')
        append(error, ", ");
    append(error, item);
}

bool error_add_context(struct error *error, const char *format, ...)
{
    const struct error inner = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    append(error, ": ");
    append(error, inner.detail);
    return false;
}
