#include "proto/program/environment.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "proto/spec/nearest.h"

#define PREFIX "TENSORWELL_"

/* The daemon's options, and the library that the engine loads. */
static const char *const settings[] = {
    "ALLOW_ANONYMOUS",    "ALLOW_ORIGIN",     "CPU_ISA",         "CURAND",    "DEVICE",
    "DRAIN_TIMEOUT",      "LISTEN",           "LOG_REQUESTS",    "MANIFESTS", "MAX_CONNECTIONS",
    "MAX_RESPONSE_BYTES", "MAX_SHARED_BYTES", "REQUEST_TIMEOUT", "S3_LISTEN", "SHARE_SOCKET",
    "STALL_TIMEOUT",      "THREADS",          "TLS_CERT",        "TLS_KEY",   "TOKEN",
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

/* NULL if none is near. */
static const char *nearest_setting(struct text name)
{
    struct nearest nearest = {.word = name};
    for (size_t k = 0; k < COUNT_OF(settings); k++)
        nearest_add(&nearest, settings[k], NULL);
    return nearest.name;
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
