/* Parameters such as response-content-disposition, which set a header of an object's reply. */
#include "daemon/routes/s3/s3.h"

#define MAX_VALUE_BYTES 1024

static const struct {
    const char *parameter, *header;
} overrides[] = {
    {"response-cache-control", "Cache-Control"},
    {"response-content-disposition", "Content-Disposition"},
    {"response-content-encoding", "Content-Encoding"},
    {"response-content-language", "Content-Language"},
    {"response-content-type", "Content-Type"},
    {"response-expires", "Expires"},
};

static bool fits_in_header(struct text value)
{
    for (size_t at = 0; at < value.length; at++)
        if ((unsigned char)value.data[at] < ' ' || value.data[at] == '\x7f')
            return false;
    return value.length <= MAX_VALUE_BYTES;
}

bool s3_override_headers(struct exchange *exchange, const struct s3_query *query,
                         struct error *error)
{
    for (size_t k = 0; k < COUNT_OF(overrides); k++) {
        struct text value;
        if (!s3_query_text(query, overrides[k].parameter, &value, error))
            return false;
        if (!fits_in_header(value))
            return fail_key(error, overrides[k].parameter,
                            "must have at most %d bytes, and no control character",
                            MAX_VALUE_BYTES);
        if (value.length == 0)
            continue;
        char terminated[MAX_VALUE_BYTES + 1];
        snprintf(terminated, sizeof terminated, "%.*s", (int)value.length, value.data);
        reply_replace_header(exchange, overrides[k].header, terminated);
    }
    /* Or a link could run a recipe's file as a page of the daemon's own origin. */
    if (s3_query_has(query, "response-content-type"))
        reply_header(exchange, "Content-Security-Policy", "sandbox");
    return true;
}
