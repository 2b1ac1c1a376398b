#include "daemon/core/origins.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define MAX_PORT 65535

/* Each `take` reads one part of an origin in lower case, and moves *rest past it. A part that is
 * malformed is left where it is. */

static struct text take_span(const char **rest, const char *characters)
{
    const struct text span = {*rest, strspn(*rest, characters)};
    *rest += span.length;
    return span;
}

/* An IPv6 address has many spellings, so the browser's own goes in `room`. */
static struct text take_host(const char **rest, char room[INET6_ADDRSTRLEN + 2])
{
    if (**rest != '[')
        return take_span(rest, LETTERS DIGITS "-._");
    const int length = (int)strcspn(*rest + 1, "]");
    char digits[INET6_ADDRSTRLEN];
    struct in6_addr address;
    snprintf(digits, sizeof digits, "%.*s", length, *rest + 1);
    if ((*rest)[1 + length] != ']' || inet_pton(AF_INET6, digits, &address) != 1)
        return text_of("");
    inet_ntop(AF_INET6, &address, digits, sizeof digits);
    snprintf(room, INET6_ADDRSTRLEN + 2, "[%s]", digits);
    *rest += length + 2;
    return text_of(room);
}

/* 0 if there is none. */
static unsigned take_port(const char **rest)
{
    if (**rest != ':' || !isdigit((unsigned char)(*rest)[1]))
        return 0;
    char *end = NULL;
    const unsigned long port = strtoul(*rest + 1, &end, 10);
    if (port == 0 || port > MAX_PORT)
        return 0;
    *rest = end;
    return (unsigned)port;
}

static bool is_default_port(struct text scheme, unsigned port)
{
    return (text_equals(scheme, "http") && port == 80) ||
           (text_equals(scheme, "https") && port == 443);
}

/* Rewrites an origin in lower case as a browser sends it. Returns what is wrong with it, or NULL.
 */
static const char *normalise(const char *rest, struct origin *origin)
{
    if (strchr(rest, '*'))
        return "* stands only alone, for every origin; name each host in full";
    if (strcmp(rest, "null") == 0 || strncmp(rest, "file:", strlen("file:")) == 0)
        return "local files and sandboxed pages have no origin of their own; serve the page over "
               "HTTP";
    const struct text scheme = take_span(&rest, LETTERS DIGITS "+-.");
    if (scheme.length == 0 || strncmp(rest, "://", strlen("://")) != 0)
        return "it must start with a scheme, as in http://localhost:3000";
    rest += strlen("://");
    char room[INET6_ADDRSTRLEN + 2];
    const struct text host = take_host(&rest, room);
    if (host.length == 0 || !strchr(":/?#", *rest) || strchr(rest, '@'))
        return "it needs a host alone, in ASCII (write an international name as xn--...)";
    const unsigned port = take_port(&rest);
    if (!strchr("/?#", *rest))
        return "its port must be from 1 to 65535";
    if (*rest && strcmp(rest, "/") != 0)
        return "an origin has no path; leave out all that follows the host and port";
    char suffix[16] = "";
    if (port != 0 && !is_default_port(scheme, port))
        snprintf(suffix, sizeof suffix, ":%u", port);
    snprintf(origin->text, sizeof origin->text, "%.*s://%.*s%s", (int)scheme.length, scheme.data,
             (int)host.length, host.data, suffix);
    return NULL;
}

static bool add_origin(struct origins *origins, struct text given, struct error *error)
{
    struct origin lower = {""}, origin = {ANY_ORIGIN};
    if (given.length >= sizeof lower.text)
        return fail(error, STATUS_INVALID, QUOTED " is too long for an origin", QUOTE(given));
    for (size_t at = 0; at < given.length; at++)
        lower.text[at] = (char)tolower((unsigned char)given.data[at]);
    const char *fault = text_equals(given, ANY_ORIGIN) ? NULL : normalise(lower.text, &origin);
    if (fault)
        return fail(error, STATUS_INVALID, QUOTED " is not an origin: %s", QUOTE(given), fault);
    if (origins->count == MAX_ORIGINS)
        return fail(error, STATUS_INVALID, "there may be at most %d origins", MAX_ORIGINS);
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
