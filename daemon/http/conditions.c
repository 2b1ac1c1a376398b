#include "daemon/http/conditions.h"

#include <ctype.h>
#include <string.h>

/* Digits only. A position too large to hold is past any end. */
static bool parse_position(struct text text, uint64_t *position)
{
    *position = 0;
    for (size_t at = 0; at < text.length; at++) {
        if (!isdigit((unsigned char)text.data[at]))
            return false;
        if (__builtin_mul_overflow(*position, 10, position) ||
            __builtin_add_overflow(*position, text.data[at] - '0', position))
            *position = UINT64_MAX;
    }
    return text.length > 0;
}

/* A list may have empty items. False unless exactly one item is not empty. */
static bool only_item(struct text list, struct text *only)
{
    size_t count = 0;
    for (struct text item; text_split(&list, ",", &item);) {
        if (text_trim(item).length > 0) {
            *only = item;
            count++;
        }
    }
    return count == 1;
}

enum range_result range_parse(struct text header, uint64_t size, uint64_t *offset, uint64_t *length)
{
    struct text from, to;
    if (!text_take_prefix(&header, "bytes=") || !only_item(header, &to) ||
        !text_split(&to, "-", &from) || !to.data)
        return RANGE_IGNORED;
    from = text_trim(from);
    to = text_trim(to);
    uint64_t first = 0, last = UINT64_MAX;
    if (from.length == 0) {
        uint64_t suffix = 0;
        /* The end of an empty file is all of it, which no Content-Range can say. */
        if (!parse_position(to, &suffix) || (size == 0 && suffix > 0))
            return RANGE_IGNORED;
        first = suffix < size ? size - suffix : 0;
    } else if (!parse_position(from, &first) || (to.length > 0 && !parse_position(to, &last)) ||
               last < first) {
        return RANGE_IGNORED;
    }
    if (first >= size)
        return RANGE_UNSATISFIABLE;
    *offset = first;
    *length = (last < size ? last + 1 : size) - first;
    return RANGE_SELECTED;
}

bool etag_equals(struct text given, const char *etag)
{
    const struct text unquoted = {etag + 1, strlen(etag) - 2};
    return text_equals(given, etag) || text_order(given, unquoted) == 0;
}

/* Another server's tag may hold commas, but no part of such a tag will be one of our hashes. */
bool etag_listed(struct text header, const char *etag, enum comparison comparison)
{
    if (text_equals(text_trim(header), "*"))
        return true;
    for (struct text item; text_split(&header, ",", &item);) {
        item = text_trim(item);
        if (comparison == COMPARE_WEAK)
            text_take_prefix(&item, "W/");
        if (etag_equals(item, etag))
            return true;
    }
    return false;
}

#define DATE_FORMAT "%a, %d %b %Y %T GMT"

struct digits http_date(time_t moment)
{
    struct digits date;
    struct tm parts;
    strftime(date.text, sizeof date.text, DATE_FORMAT, gmtime_r(&moment, &parts));
    return date;
}

bool http_date_parse(struct text header, time_t *moment)
{
    struct digits date = {""};
    struct tm parts = {0};
    if (header.length == 0 || header.length >= sizeof date.text)
        return false;
    memcpy(date.text, header.data, header.length);
    if (strptime(date.text, DATE_FORMAT, &parts) != date.text + header.length)
        return false;
    *moment = timegm(&parts);
    return true;
}

struct digits iso_date(time_t moment)
{
    struct digits date;
    struct tm parts;
    strftime(date.text, sizeof date.text, "%FT%T.000Z", gmtime_r(&moment, &parts));
    return date;
}

time_t not_after_now(time_t moment)
{
    const time_t now = time(NULL);
    return moment < now ? moment : now;
}
