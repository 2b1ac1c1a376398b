#include "proto/program/flags.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/program/device_list.h"
#include "proto/spec/engine_words.h"
#include "proto/spec/values.h"

#define MAX_FLAGS 32
/* getopt_long returns this plus a flag's index. It is above every letter. */
#define FIRST_CODE 256
#define HELP_COLUMN 30

bool flag_switch(void *target, const char *value, struct error *error)
{
    const struct text word = text_trim(text_of(value ? value : "yes"));
    *(bool *)target = text_names(word, "yes", "true on 1");
    return *(bool *)target || text_names(word, "no", "false off 0") ||
           fail(error, STATUS_INVALID, QUOTED " is neither yes nor no", QUOTE(word));
}

bool flag_text(void *target, const char *value, struct error *error)
{
    *(const char **)target = value;
    return *value || fail(error, STATUS_INVALID, "must not be empty");
}

bool flag_count(void *target, const char *value, struct error *error)
{
    return parse_count(value, 1000000, target, error);
}

bool flag_threads(void *target, const char *value, struct error *error)
{
    return parse_threads(value, target, error);
}

/* Takes a unit off a size, and returns its bytes. G, Gi and GiB are 2^30, and GB is 10^9. */
static uint64_t take_unit(struct text *size)
{
    static const char *const letters[] = {"K", "M", "G", "T", "P"};
    struct text rest = *size;
    const bool has_b = text_take_suffix(&rest, "B");
    const struct text without_b = rest;
    const bool has_i = text_take_suffix(&rest, "i");
    uint64_t unit = 1;
    for (size_t k = 0; k < COUNT_OF(letters); k++) {
        unit *= has_b && !has_i ? 1000 : 1024;
        if (text_take_suffix(&rest, letters[k])) {
            *size = rest;
            return unit;
        }
    }
    if (!text_has(*size, "xX")) /* in hex, a final B is a digit */
        *size = without_b;
    return 1;
}

/* A fraction of a unit is rounded to the nearest byte. */
static bool count_bytes(const struct number *count, uint64_t unit, uint64_t *bytes)
{
    if (count->form == NUMBER_INTEGER) {
        *bytes = (uint64_t)count->integer * unit;
        return count->integer >= 0 && count->integer <= UINT64_MAX / unit;
    }
    const double product = count->real * (double)unit;
    if (unit == 1 || !(product >= 1 && product < 0x1p64))
        return false;
    *bytes = (uint64_t)round(product);
    return true;
}

bool flag_bytes(void *target, const char *value, struct error *error)
{
    struct text digits = text_trim(text_of(value));
    const uint64_t unit = take_unit(&digits);
    struct number count;
    if (!parse_number(digits, "", &count, error) || !count_bytes(&count, unit, target))
        return fail(error, STATUS_INVALID,
                    QUOTED " is not a size such as 4096, 512MiB, 1.5GiB or 5GB",
                    QUOTE(text_of(value)));
    return true;
}

bool flag_devices(void *target, const char *value, struct error *error)
{
    return parse_device_list(text_of(value), target, error);
}

bool flag_isa(void *target, const char *value, struct error *error)
{
    return parse_isa(value, target, error);
}

static const struct flag *flag_of(const struct flag *flags, int code)
{
    if (code >= FIRST_CODE)
        return &flags[code - FIRST_CODE];
    while (flags->letter != code)
        flags++;
    return flags;
}

/* The argument is --NAME or --NAME=VALUE. */
static bool fail_unknown_flag(const struct flag *flags, const char *argument, struct error *error)
{
    const char *name = argument + strlen("--");
    struct nearest nearest = {.word = {name, strcspn(name, "=")}};
    for (const struct flag *flag = flags; flag->name; flag++)
        nearest_add(&nearest, flag->name, NULL);
    if (nearest.name)
        return fail(error, STATUS_INVALID, "--%.*s is not an option; did you mean --%s?",
                    QUOTE(nearest.word), nearest.name);
    return fail(error, STATUS_INVALID, "--%.*s is not an option; see --help", QUOTE(nearest.word));
}

bool flags_parse(const struct flag *flags, int argc, char **argv, int *first_argument,
                 struct error *error)
{
    struct option options[MAX_FLAGS + 1] = {{0}};
    char letters[2 * MAX_FLAGS + 2] = ":", *letter = letters + 1;
    for (int k = 0; k < MAX_FLAGS && flags[k].name; k++) {
        options[k] = (struct option){
            .name = flags[k].name,
            .has_arg = flags[k].argument ? required_argument : no_argument,
            .val = FIRST_CODE + k,
        };
        if (flags[k].letter)
            *letter++ = flags[k].letter;
        if (flags[k].letter && flags[k].argument)
            *letter++ = ':';
    }
    for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
        if (code == '?' && optopt > 0 && optopt < FIRST_CODE)
            return fail(error, STATUS_INVALID, "-%c is not an option; see --help", optopt);
        if (code == '?' && optopt >= FIRST_CODE)
            return fail(error, STATUS_INVALID, "--%s takes no value", flag_of(flags, optopt)->name);
        if (code == '?')
            return fail_unknown_flag(flags, argv[optind - 1], error);
        if (code == ':')
            return fail(error, STATUS_INVALID, "%s needs a value; see --help", argv[optind - 1]);
        const struct flag *flag = flag_of(flags, code);
        if (!flag->set(flag->target, optarg, error))
            return error_add_context(error, "--%s", flag->name);
    }
    *first_argument = optind;
    return true;
}

bool flags_from_environment(const struct flag *flags, const char *prefix, struct error *error)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", prefix, flag->name);
        for (char *c = name; *c; c++)
            *c = (char)(*c == '-' ? '_' : toupper(*c));
        const char *value = getenv(name);
        if (value && *value && !flag->set(flag->target, value, error))
            return error_add_context(error, "%s", name);
    }
    return true;
}

void flags_print(const struct flag *flags, FILE *out)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        int width = flag->letter ? fprintf(out, "  -%c, ", flag->letter) : fprintf(out, "  ");
        width += fprintf(out, "--%s %s", flag->name, flag->argument ? flag->argument : "");
        if (width > HELP_COLUMN - 2) {
            fputc('\n', out);
            width = 0;
        }
        fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", flag->help);
    }
}
