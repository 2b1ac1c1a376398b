#include "client/lib/common.h"

#include <stdlib.h>
#include <string.h>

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
