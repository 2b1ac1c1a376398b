#include "client/lib/query.h"

#include <stdbool.h>
#include <string.h>

#include "client/lib/status.h"

#define SPACE " \t\r\n"
#define ROUTE "/v1/tensor?"

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static void drop_format(char *query)
{
    for (char *pair = query; *pair;) {
        char *next = pair + strcspn(pair, "&");
        if (*next == '&')
            next++;
        if (starts_with(pair, "format="))
            memmove(pair, next, strlen(next) + 1);
        else
            pair = next;
    }
}

static tw_status query_from_url(const char *url, enum url_format format, char **query)
{
    const char *route = strstr(url, ROUTE);
    if (!route || route > url + strcspn(url, "?#"))
        return failure(TW_ERROR_SPEC, "a URL must have " ROUTE " and a query, unlike '%s'", url);
    const char *start = route + strlen(ROUTE);
    size_t length = strcspn(start, "#");
    while (length > 0 && strchr(SPACE, start[length - 1]))
        length--;
    *query = strndup(start, length);
    if (!*query)
        return out_of_memory();
    if (format == DROP_URL_FORMAT)
        drop_format(*query);
    return TW_OK;
}

tw_status query_from_spec(const char *spec, enum url_format format, char **query)
{
    const char *text = spec + strspn(spec, SPACE);
    *query = NULL;
    if (text[0] == '/' || starts_with(text, "http://") || starts_with(text, "https://"))
        return query_from_url(text, format, query);
    *query = strdup(spec);
    return *query ? TW_OK : out_of_memory();
}
