/* The keys of a spec as JSON Schemas, for /v1/info and /v1/openapi.json. */
#include "daemon/routes/routes.h"
#include "proto/program/key_words.h"
#include "proto/wire/json_build.h"

/* The canonical spellings of a key that takes a word, or none. */
static json_t *words_of(enum key key)
{
    json_t *words = json_array();
    for (size_t k = 0; key_word(key, k); k++)
        words = json_with(words, json_string(key_word(key, k)));
    return words;
}

/* For a parameter that may take some words besides its numbers. */
static json_t *with_examples(json_t *schema, enum key key)
{
    if (!params[key - KEY_FIRST_PARAM].words)
        return schema;
    return json_put(schema, "examples", words_of(key));
}

static json_t *parameter_schema(enum key key)
{
    if (key == KEY_OF_PARAM(PARAM_DISTINCT))
        return json_pack("{s:s}", "type", "boolean");
    switch (key_syntax(key)) {
    case SYNTAX_WORD:
        return json_pack("{s:s, s:o}", "type", "string", "enum", words_of(key));
    case SYNTAX_WORDS:
        return json_pack("{s:s, s:{s:s, s:o}}", "type", "array", "items", "type", "string", "enum",
                         words_of(key));
    case SYNTAX_EXTENTS:
        return with_examples(json_pack("{s:s}", "type", "string"), key);
    case SYNTAX_LIST:
        return json_pack("{s:s, s:i, s:{s:[s, s]}}", "type", "array", "maxItems", MAX_LIST, "items",
                         "type", "number", "string");
    default:
        return with_examples(json_pack("{s:[s, s]}", "type", "number", "string"), key);
    }
}

json_t *key_schema(enum key key)
{
    if (key >= KEY_FIRST_PARAM)
        return parameter_schema(key);
    if (key != KEY_DEVICE && key_word(key, 0)) /* a device may also be a number or a UUID */
        return json_pack("{s:s, s:o}", "type", "string", "enum", words_of(key));
    if (key == KEY_SHAPE)
        return json_pack("{s:s, s:i, s:{s:s, s:i}}", "type", "array", "maxItems", MAX_RANK, "items",
                         "type", "integer", "minimum", 0);
    if (key == KEY_SEED || key == KEY_STREAM)
        return json_pack("{s:[s, s]}", "type", "integer", "string");
    return json_pack("{s:s}", "type", "string");
}

json_t *key_schemas(void)
{
    json_t *all = json_object();
    for (enum key key = 0; key < KEY_COUNT; key++) {
        const struct key_info *info = key_info(key);
        all = json_put(all, info->name,
                       json_put(key_schema(key), "description", json_string(info->help)));
    }
    return all;
}
