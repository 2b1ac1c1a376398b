/* Failures, and the descriptions that calls hand back. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/internal.h"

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

void info_from_url(tw_info *info, const char *url)
{
    const char *seed = strstr(url, "&seed=");
    info->seed = seed ? strtoull(seed + strlen("&seed="), NULL, 10) : 0;
    info->column_major = strstr(url, "&order=F") != NULL;
}

bool info_is_valid(const tw_info *info)
{
    return !info || info->struct_size >= offsetof(tw_info, reserved);
}

void info_export(tw_info *to, const tw_info *from)
{
    if (!to)
        return;
    const uint32_t size = to->struct_size;
    memcpy(to, from, size < sizeof *from ? size : sizeof *from);
    to->struct_size = size;
}
