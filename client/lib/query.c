#include "client/lib/common.h"

#include <curl/curl.h>
#include <string.h>

#define SPACE " \t\r\n"
#define ROUTE "/v1/tensor?"

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* The first key=value that starts with `prefix`, or NULL. */
static char *find_pair(char *query, const char *prefix)
{
    char *pair = query;
    while (!starts_with(pair, prefix)) {
        pair = strchr(pair, '&');
        if (!pair)
            return NULL;
        pair++;
    }
    return pair;
}

static void drop_pair(char *query, const char *prefix)
{
    char *pair = find_pair(query, prefix);
    if (!pair)
        return;
    const char *next = pair + strcspn(pair, "&");
    if (*next == '&')
        next++;
    memmove(pair, next, strlen(next) + 1);
}

/* Whether `name` would only label the tensor in a safetensors file, and choose no stream. */
static bool name_is_label(char *query)
{
    static const char *const causes[] = {"stream=", "seed_bytes=", "generator=torch-",
                                         "generator=jax", "generator=curand-"};
    if (!find_pair(query, "format=safetensors"))
        return false;
    for (size_t k = 0; k < sizeof causes / sizeof *causes; k++)
        if (find_pair(query, causes[k]))
            return true;
    return false;
}

static void drop_format(char *query)
{
    if (name_is_label(query))
        drop_pair(query, "name=");
    drop_pair(query, "format=");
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

char *tw_escape(const char *value)
{
    char *escaped = value ? curl_easy_escape(NULL, value, 0) : NULL;
    char *copy = escaped ? strdup(escaped) : NULL; /* for free(), which need not be curl's */
    curl_free(escaped);
    return copy;
}
