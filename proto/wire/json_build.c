#include "proto/wire/json_build.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spec/text.h"

json_t *text_json(const char *string)
{
    if (text_is_utf8(text_of(string)))
        return json_string_nocheck(string);
    char *ascii = strdup(string);
    if (!ascii)
        return NULL;
    for (char *c = ascii; *c; c++)
        if (!isascii(*c))
            *c = '?';
    json_t *json = json_string_nocheck(ascii);
    free(ascii);
    return json;
}

bool write_json_string(FILE *out, const char *before, const char *string)
{
    json_t *json = text_json(string);
    const bool ok = fputs(before, out) >= 0 && json_dumpf(json, out, JSON_ENCODE_ANY) == 0;
    json_decref(json);
    return ok;
}

char *json_line(const json_t *json, size_t flags, size_t *length)
{
    /* Measured first, since json_dumps can lose part of its text when an allocation fails. */
    const size_t needed = json_dumpb(json, NULL, 0, flags);
    char *text = needed > 0 ? malloc(needed + 2) : NULL;
    if (!text || json_dumpb(json, text, needed, flags) != needed) {
        free(text);
        return NULL;
    }
    text[needed] = '\n';
    text[needed + 1] = '\0';
    *length = needed + 1;
    return text;
}
