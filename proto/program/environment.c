#include "proto/program/environment.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "kernels/core/plan.h"
#include "proto/spec/text.h"

#define PREFIX "TENSORWELL_"
#define MAX_KNOWN_LENGTH 32

/* The daemon's options, and the library that the engine loads. */
static const char *const settings[] = {
    "ALLOW_ANONYMOUS",
    "ALLOW_ORIGIN",
    "CPU_ISA",
    "CURAND",
    "DEVICE",
    "DRAIN_TIMEOUT",
    "LISTEN",
    "LOG_REQUESTS",
    "MANIFESTS",
    "MAX_CONNECTIONS",
    "MAX_RESPONSE_BYTES",
    "MAX_SHARED_BYTES",
    "REQUEST_TIMEOUT",
    "SHARE_SOCKET",
    "STALL_TIMEOUT",
    "THREADS",
    "TLS_CERT",
    "TLS_KEY",
    "TOKEN",
    "TOKEN_FILE",
};

/* Globs over NAME=VALUE, for variables that have other readers: those of our scripts and tests, and
 * those that Kubernetes makes for a service whose name starts with ours. */
static const char *const others[] = {
    "BIN=*",           "BUILD=*",
    "*SERVICE_HOST=*", "*SERVICE_PORT*=*",
    "*PORT=tcp://*",   "*PORT_[0-9]*_TCP*=*",
};

/* `entry` is NAME=VALUE, without the prefix. */
static bool is_known(const char *entry, struct text name)
{
    for (size_t k = 0; k < COUNT_OF(settings); k++)
        if (text_equals(name, settings[k]))
            return true;
    for (size_t k = 0; k < COUNT_OF(others); k++)
        if (fnmatch(others[k], entry, 0) == 0)
            return true;
    return false;
}

/* The fewest edits that turn the name into some substring of the known name. So SOCKET is near to
 * SHARE_SOCKET. */
static size_t distance(struct text name, const char *known)
{
    const size_t length = strlen(known);
    size_t row[MAX_KNOWN_LENGTH + 1] = {0};
    size_t best = 0;
    for (size_t at = 0; at < name.length; at++) {
        size_t diagonal = row[0];
        best = row[0] = at + 1;
        for (size_t k = 1; k <= length; k++) {
            const size_t cost = toupper((unsigned char)name.data[at]) == known[k - 1] ? 0 : 1;
            const size_t edits = min_u64(diagonal + cost, min_u64(row[k], row[k - 1]) + 1);
            diagonal = row[k];
            row[k] = edits;
            best = min_u64(best, edits);
        }
    }
    return best;
}

/* NULL if none is near. */
static const char *nearest_setting(struct text name)
{
    const char *nearest = NULL;
    size_t limit = (name.length + 2) / 3 + (name.length > 4 ? 1 : 0);
    for (size_t k = 0; k < COUNT_OF(settings); k++) {
        const size_t edits = distance(name, settings[k]);
        if (edits < limit) {
            nearest = settings[k];
            limit = edits;
        }
    }
    return nearest;
}

/* Whether NAME=VALUE has the prefix and a value, and nothing reads it. If so, `name` is set to what
 * follows the prefix. */
static bool is_unknown(const char *variable, struct text *name)
{
    if (strncmp(variable, PREFIX, strlen(PREFIX)) != 0)
        return false;
    const char *entry = variable + strlen(PREFIX);
    struct text value = text_of(entry);
    text_split(&value, "=", name);
    return value.length > 0 && !is_known(entry, *name);
}

bool environment_check_no_token(struct error *error)
{
    for (char **variable = environ; *variable; variable++) {
        struct text name;
        if (!is_unknown(*variable, &name))
            continue;
        const char *nearest = nearest_setting(name);
        if (memmem(name.data, name.length, "TOKEN", strlen("TOKEN")) ||
            (nearest && strstr(nearest, "TOKEN")))
            return fail(error, STATUS_INVALID,
                        PREFIX "%.*s sets no token: use " PREFIX "TOKEN or " PREFIX
                               "TOKEN_FILE, or unset it to go without one",
                        QUOTE(name));
    }
    return true;
}

void environment_warnings(const struct logger *logger)
{
    for (char **variable = environ; *variable; variable++) {
        struct text name;
        if (!is_unknown(*variable, &name))
            continue;
        const char *nearest = nearest_setting(name);
        if (nearest)
            log_message(logger,
                        PREFIX "%.*s is unknown, and has no effect; did you mean " PREFIX "%s?",
                        QUOTE(name), nearest);
        else
            log_message(logger, PREFIX "%.*s is unknown, and has no effect; see tensorwelld --help",
                        QUOTE(name));
    }
}
