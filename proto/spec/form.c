#include "proto/spec/form.h"

#include <stdlib.h>

bool percent_decode(struct text text, bool form, char *out, size_t *length, struct error *error)
{
    *length = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.data[at];
        if (c == '%') {
            const int byte = at + 2 < text.length ? hex_byte(text.data + at + 1) : -1;
            if (byte < 0)
                return fail(error, STATUS_INVALID,
                            "a '%%' needs two hex digits; write %%25 for '%%'");
            c = (char)byte;
            at += 2;
        } else if (c == '+' && form) {
            c = ' ';
        }
        if (c == '\0')
            return fail(error, STATUS_INVALID, "a NUL character is not allowed");
        out[(*length)++] = c;
    }
    return true;
}

/* Replaces a name or value with its decoding, which goes at *scratch, and moves *scratch on. */
static bool decode_into(struct text *text, char **scratch, struct error *error)
{
    const struct text escaped = *text;
    text->data = *scratch;
    if (!percent_decode(escaped, true, *scratch, &text->length, error))
        return false;
    *scratch += text->length;
    return true;
}

/* Makes the error of a value name its key, if the name is a spec's key. Returns false. */
static bool fail_value(struct text name, struct error *error)
{
    const struct error cause = *error;
    struct error unknown;
    enum key key = 0;
    return key_find(name, &key, &unknown) &&
           fail_key(error, key_info(key)->name, "%s", cause.detail);
}

bool form_parse(struct text form, char *scratch, form_visitor *visit, void *context,
                struct error *error)
{
    for (struct text value, name; text_split(&form, "&", &value);) {
        if (text_trim(value).length == 0)
            continue;
        text_split(&value, "=", &name);
        if (!decode_into(&name, &scratch, error))
            return false;
        if (value.data && !decode_into(&value, &scratch, error))
            return fail_value(name, error);
        if (!visit(context, name, value, error))
            return false;
    }
    return true;
}

bool form_visit(struct text form, form_visitor *visit, void *context, struct error *error)
{
    char *scratch = malloc(form.length + 1);
    const bool ok = scratch ? form_parse(form, scratch, visit, context, error) : fail_memory(error);
    free(scratch);
    return ok;
}

static bool set_key(void *request, struct text name, struct text value, struct error *error)
{
    enum key key = 0;
    if (!key_find(name, &key, error))
        return false;
    if (value.data)
        return request_set(request, key, value, error);
    const char *spelling = key_info(key)->name;
    return fail_key(error, spelling, "has no value; write %s=VALUE", spelling);
}

bool decode_pair(struct request *request, struct text pair, struct error *error)
{
    struct text name;
    text_split(&pair, "=", &name);
    return set_key(request, name, pair, error);
}

/* No key starts like this. */
static bool is_url(struct text text)
{
    static const char *const starts[] = {"/", "?", "http://", "https://"};
    text = text_trim(text);
    for (size_t k = 0; k < COUNT_OF(starts); k++)
        if (text_take_prefix(&text, starts[k]))
            return true;
    return false;
}

bool is_whole_spec(struct text argument)
{
    struct text rest = argument, key;
    text_split(&rest, "=", &key);
    return is_url(argument) ||
           (text_has(argument, "&") && !text_is(text_trim(key), key_info(KEY_NAME)->name));
}

/* A proxy may put more before the path. */
static bool take_query(struct text *url, struct error *error)
{
    struct text rest = *url, address, query = {.data = "", .length = 0};
    text_split(&rest, "?", &address);
    text_split(&rest, "#", &query);
    address = text_trim(address);
    if (address.length > 0 && !text_take_suffix(&address, "/v1/tensor"))
        return fail(error, STATUS_INVALID,
                    QUOTED " is neither key=value nor a tensor's URL, as in /v1/tensor?shape=3,4",
                    QUOTE(address));
    *url = query;
    return true;
}

bool decode_form(struct request *request, struct text form, struct error *error)
{
    /* An editor may have added a byte-order mark and final newlines. */
    text_take_prefix(&form, UTF8_BOM);
    while (text_take_suffix(&form, "\n"))
        text_take_suffix(&form, "\r");
    if (is_url(form) && !take_query(&form, error))
        return false;
    const bool ok = form_visit(form, set_key, request, error);
    request->shape_continues = false;
    return ok;
}
