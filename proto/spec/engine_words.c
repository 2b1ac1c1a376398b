#include "proto/spec/engine_words.h"

#include "proto/spec/values.h"

#define MAX_THREADS 1024

bool parse_count(const char *value, unsigned max, unsigned *count, struct error *error)
{
    int128 integer = 0;
    if (!parse_integer(text_of(value), "", 1, max, &integer, error))
        return fail(error, STATUS_INVALID, QUOTED " is not a whole number from 1 to %u",
                    QUOTE(text_of(value)), max);
    *count = (unsigned)integer;
    return true;
}

bool parse_threads(const char *value, unsigned *threads, struct error *error)
{
    return parse_count(value, MAX_THREADS, threads, error);
}

bool parse_isa(const char *value, const struct isa **isa, struct error *error)
{
    const struct text word = text_trim(text_of(value));
    for (*isa = isas; *isa < isas + ISA_COUNT; ++*isa)
        if (text_is(word, (*isa)->name))
            return true;
    *isa = NULL;
    if (text_is(word, "auto"))
        return true;
    fail(error, STATUS_INVALID, QUOTED " is unknown; use one of auto", QUOTE(word));
    for (size_t k = 0; k < ISA_COUNT; k++)
        error_list(error, isas[k].name);
    return false;
}
