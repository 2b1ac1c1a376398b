#include "client/lib/common.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_message[1024], last_field[64];

const char *tw_error_message(void)
{
    return last_message;
}

const char *tw_error_field(void)
{
    return last_field;
}

const char *tw_version(void)
{
    return TENSORWELL_VERSION;
}

tw_status failure(tw_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_message, sizeof last_message, format, arguments);
    va_end(arguments);
    last_field[0] = '\0';
    return status;
}

static tw_status status_of(long http_status)
{
    switch (http_status) {
    case 401:
    case 403:
        return TW_ERROR_DENIED;
    case 501:
        return TW_ERROR_UNAVAILABLE;
    case 429:
    case 502:
    case 503:
    case 504:
        return TW_ERROR_BUSY;
    default:
        return http_status / 100 == 4 ? TW_ERROR_SPEC : TW_ERROR_SYSTEM;
    }
}

tw_status refusal(long http_status, const char *detail, const char *field)
{
    if (detail)
        snprintf(last_message, sizeof last_message, "%s", detail);
    else
        snprintf(last_message, sizeof last_message, "the server answered HTTP %ld", http_status);
    snprintf(last_field, sizeof last_field, "%s", field ? field : "");
    return status_of(http_status);
}

tw_status missing_argument(const char *function)
{
    return failure(TW_ERROR_ARGUMENT, "%s was given NULL, or a tw_info without TW_INFO_INIT",
                   function);
}

tw_status out_of_memory(void)
{
    return failure(TW_ERROR_SYSTEM, "out of memory");
}
