#include "proto/program/token.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/program/file.h"

/* The error names the token's origin, and never quotes the text. */
static bool token_parse(struct token *token, struct text text, const char *origin,
                        struct error *error)
{
    text_take_prefix(&text, UTF8_BOM);
    text = text_trim(text);
    bool valid = text.length > 0 && text.length < sizeof token->text;
    for (size_t at = 0; at < text.length; at++)
        valid &= isgraph((unsigned char)text.data[at]) != 0;
    *token = (struct token){""};
    if (!valid)
        return fail(error, STATUS_INVALID,
                    "%s must hold one token: 1 to %zu ASCII characters, with no spaces", origin,
                    sizeof token->text - 1);
    memcpy(token->text, text.data, text.length);
    return true;
}

bool token_read(struct token *token, const char *path, struct error *error)
{
    size_t length = 0;
    char *content = file_read(path, 2 * sizeof token->text, &length, error);
    if (!content)
        return false;
    const bool ok = token_parse(token, (struct text){content, length}, path, error);
    free(content);
    return ok;
}

bool token_find(struct token *token, const char *path, struct error *error)
{
    if (path)
        return token_read(token, path, error);
    *token = (struct token){""};
    const char *value = getenv(TOKEN_VARIABLE);
    if (!value)
        return true;
    if (!*value)
        return fail(error, STATUS_INVALID,
                    TOKEN_VARIABLE " is empty: give it a token, or unset it to go without one");
    return token_parse(token, text_of(value), TOKEN_VARIABLE, error);
}

bool token_matches(const struct token *token, struct text candidate)
{
    struct token padded = {""};
    if (candidate.length == 0 || candidate.length >= sizeof padded.text)
        return false;
    memcpy(padded.text, candidate.data, candidate.length);
    volatile int difference = 0;
    for (size_t at = 0; at < sizeof padded.text; at++)
        difference |= padded.text[at] ^ token->text[at];
    return difference == 0;
}
