#include "daemon/core/origins.h"

#include <ctype.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define ORIGIN_PATTERN "^[a-z][a-z0-9+.-]*://([a-z0-9._-]+|\\[[0-9a-f:]+\\])(:([1-9][0-9]*))?$"
#define PORT_GROUP 3

static bool is_origin(const char *text)
{
    regex_t pattern;
    regmatch_t groups[PORT_GROUP + 1];
    if (regcomp(&pattern, ORIGIN_PATTERN, REG_EXTENDED) != 0)
        return false;
    const bool matches = regexec(&pattern, text, COUNT_OF(groups), groups, 0) == 0;
    regfree(&pattern);
    return matches && (groups[PORT_GROUP].rm_so < 0 ||
                       strtoul(text + groups[PORT_GROUP].rm_so, NULL, 10) <= UINT16_MAX);
}

static bool add_origin(struct origins *origins, struct text given, struct error *error)
{
    struct origin origin = {""};
    if (given.length >= sizeof origin.text)
        return fail(error, STATUS_INVALID, QUOTED " is too long for an origin", QUOTE(given));
    if (origins->count == MAX_ORIGINS)
        return fail(error, STATUS_INVALID, "there may be at most %d origins", MAX_ORIGINS);
    /* A browser sends no final slash, no default port and no capitals. */
    struct text kept = given, rest = given;
    text_take_suffix(&kept, "/");
    if (text_take_prefix(&rest, "http://"))
        text_take_suffix(&kept, ":80");
    else if (text_take_prefix(&rest, "https://"))
        text_take_suffix(&kept, ":443");
    for (size_t at = 0; at < kept.length; at++)
        origin.text[at] = (char)tolower((unsigned char)kept.data[at]);
    if (!text_equals(given, ANY_ORIGIN) && !is_origin(origin.text))
        return fail(error, STATUS_INVALID,
                    QUOTED " is not an origin: write * alone, or SCHEME://HOST[:PORT] in ASCII and "
                           "with no path, as in http://localhost:3000. A page's location.origin "
                           "gives the spelling",
                    QUOTE(given));
    origins->list[origins->count++] = origin;
    return true;
}

bool flag_origins(void *target, const char *value, struct error *error)
{
    struct origins *origins = target;
    if (origins->is_default)
        *origins = (struct origins){0};
    const size_t before = origins->count;
    for (struct text rest = text_of(value), item; text_split(&rest, ", \t\n", &item);)
        if (item.length > 0 && !add_origin(origins, item, error))
            return false;
    return origins->count > before ||
           fail(error, STATUS_INVALID, "needs an origin such as http://localhost:3000, or *");
}

const char *origins_find(const struct origins *origins, struct text origin)
{
    for (size_t k = 0; k < origins->count; k++) {
        const char *entry = origins->list[k].text;
        if (strcmp(entry, ANY_ORIGIN) == 0 || text_is(origin, entry))
            return entry;
    }
    return NULL;
}
