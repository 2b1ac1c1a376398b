#include "proto/wire/json_parse.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/spec/keys.h"
#include "proto/spec/values.h"

/* In one tree. jansson needs some 200 bytes for an object and 80 for any other value. */
#define MAX_TREE_OBJECTS 400000
#define MAX_TREE_VALUES 3000000

#define BATCH_BYTES 4096     /* of members that are parsed together */
#define TOKENS_PER_POLL 1024 /* between two calls of job_poll */

struct tokens {
    struct text rest;
    size_t count;
    bool stopped; /* by job_poll */
};

/* Takes a string with its quotes, a number, or one character. False at the end, or if stopped. */
static bool next_token(struct tokens *tokens, struct text *token, struct error *error)
{
    const struct text rest = tokens->rest;
    if (++tokens->count % TOKENS_PER_POLL == 0 && !job_poll(error))
        tokens->stopped = true;
    if (rest.length == 0 || tokens->stopped)
        return false;
    size_t end = 1;
    if (rest.data[0] == '"') {
        while (end < rest.length && rest.data[end] != '"')
            end += rest.data[end] == '\\' ? 2 : 1;
        end++;
    } else if (isdigit((unsigned char)rest.data[0])) {
        while (end < rest.length && strchr("0123456789.eE+-", rest.data[end]))
            end++;
    }
    if (end > rest.length)
        end = rest.length;
    *token = (struct text){rest.data, end};
    tokens->rest = (struct text){rest.data + end, rest.length - end};
    return true;
}

static bool comes_next(struct text rest, char wanted)
{
    size_t at = 0;
    while (at < rest.length && isspace((unsigned char)rest.data[at]))
        at++;
    return at < rest.length && rest.data[at] == wanted;
}

static bool is_key(struct text token, struct text rest)
{
    return token.data[0] == '"' && token.length >= 2 && comes_next(rest, ':');
}

static struct text key_of(struct text token)
{
    return text_trim((struct text){token.data + 1, token.length - 2});
}

static int depth_change(struct text token)
{
    if (token.data[0] == '{' || token.data[0] == '[')
        return 1;
    if (token.data[0] == '}' || token.data[0] == ']')
        return -1;
    return 0;
}

static struct text between(const char *start, const char *end)
{
    return (struct text){start, (size_t)(end - start)};
}

/* Segments of a document that, joined in order, make one object. */
struct excerpt {
    struct text document;
    struct text key; /* under which the document holds the object */
    struct text segments[2];
    size_t count;
    bool lacks_brace; /* the closing brace has to be added */
};

/* A key, and the key of the object that holds it: in a manifest, the tensor's name. */
struct place {
    struct text key, within;
};

static bool fail_at(struct place place, const char *complaint, struct error *error)
{
    enum key key = 0;
    if (key_find(place.key, &key, error))
        fail_key(error, key_info(key)->name, "%s", complaint);
    else
        fail(error, STATUS_INVALID, QUOTED ": %s", QUOTE(place.key), complaint);
    if (place.within.length > 0)
        error_add_context(error, "in " QUOTED, QUOTE(place.within));
    return false;
}

/* jansson silently rounds a number to float64. Fails if the rounding would hide a mistake. */
static bool check_rounding(struct text token, struct place place, struct error *error)
{
    struct error cause;
    struct number number;
    enum key key = 0;
    if (token.length > MAX_NUMBER_LENGTH)
        return fail_at(place, "the number has too many digits", error);
    if (!parse_number(token, "", &number, &cause)) {
        if (cause.status == STATUS_BUSY)
            return fail_memory(error);
        return fail_at(place, "rounds to 0 in float64", error);
    }
    if (number.form == NUMBER_REAL && number.real == floor(number.real) &&
        key_find(place.key, &key, &cause) && key < KEY_FIRST_PARAM)
        return fail_at(place, "must be a whole number", error);
    return true;
}

/* jansson says where an error is, but not in which key. This finds the last key that starts before
 * `limit`, and checks the numbers on the way. */
static bool scan(const struct excerpt *excerpt, const char *limit, struct place *place,
                 struct error *error)
{
    const struct text none = text_of("");
    *place = (struct place){.key = excerpt->key, .within = none};
    for (size_t k = 0; k < excerpt->count; k++) {
        struct tokens tokens = {.rest = excerpt->segments[k]};
        for (struct text token; tokens.rest.data < limit && next_token(&tokens, &token, error);) {
            const char first = token.data[0];
            if (is_key(token, tokens.rest))
                place->key = key_of(token);
            else if (first == '{')
                *place = (struct place){.key = none, .within = place->key};
            else if (first == '}')
                *place = (struct place){.key = none, .within = none};
            else if (isdigit((unsigned char)first) && text_has(token, ".eE") &&
                     !check_rounding(token, *place, error))
                return false;
        }
        if (tokens.stopped)
            return false;
    }
    return true;
}

/* Turns a position in the joined segments into a place in the document. */
static const char *locate(const struct excerpt *excerpt, size_t position)
{
    const struct text *segment = excerpt->segments;
    for (; segment + 1 < excerpt->segments + excerpt->count && position > segment->length;
         segment++)
        position -= segment->length;
    return segment->data + (position < segment->length ? position : segment->length);
}

/* Whether the first line that is no comment is "---" or starts as in "tensors:". */
static bool looks_like_yaml(struct text document)
{
    for (struct text line; text_split(&document, "\n", &line);) {
        line = text_trim(line);
        if (line.length == 0 || line.data[0] == '#')
            continue;
        struct text key;
        text_split(&line, ":", &key);
        return text_take_prefix(&key, "---") ||
               (line.data && key.length > 0 && !isdigit((unsigned char)key.data[0]) &&
                !text_has(key, "{[/\" "));
    }
    return false;
}

/* Names what other formats allow and JSON does not, or else gives jansson's words. `read` ends with
 * the token that jansson refused, which its words quote. */
static const char *syntax_cause(struct text document, struct text read, const char *words)
{
    if (looks_like_yaml(document))
        return "this looks like YAML; convert it to JSON";
    if (strstr(words, "near '/'") || strstr(words, "near '#'"))
        return "JSON has no comments; remove this one";
    if (strstr(words, "near '''"))
        return "JSON has no single quotes; use double quotes";
    if (strstr(words, "near '}'") || strstr(words, "near ']'")) {
        read = text_trim((struct text){read.data, read.length - 1});
        if (text_take_suffix(&read, ","))
            return "JSON allows no trailing comma; remove the one before this bracket";
    }
    return words;
}

static bool fail_syntax(struct text document, const char *at, const char *words,
                        struct error *error)
{
    const struct text before = between(document.data, at);
    size_t line = 1, column = 0;
    for (size_t k = 0; k < before.length; k++) {
        if (before.data[k] == '\n') {
            line++;
            column = 0;
        } else if ((before.data[k] & 0xc0) != 0x80) { /* it starts a character */
            column++;
        }
    }
    return fail(error, STATUS_INVALID, "invalid JSON at line %zu, column %zu: %s", line, column,
                syntax_cause(document, before, words));
}

static bool explain(const struct excerpt *excerpt, const json_error_t *cause, struct error *error)
{
    const char *at = locate(excerpt, (size_t)cause->position), *complaint = NULL;
    switch (json_error_code(cause)) {
    case json_error_duplicate_key:
        complaint = "is given twice";
        break;
    case json_error_null_character:
        complaint = "a NUL character is not allowed";
        break;
    case json_error_invalid_utf8:
        complaint = "must be UTF-8";
        break;
    case json_error_numeric_overflow:
        complaint = "is too large for a JSON number; from 2^63 up, write it as a string";
        break;
    default:
        return fail_syntax(excerpt->document, at, cause->text, error);
    }
    struct place place;
    if (!scan(excerpt, at, &place, error) && error->status != STATUS_INVALID)
        return false;
    return fail_at(place, complaint, error);
}

/* The count is rough: it includes the characters inside strings. */
static bool check_size(const struct excerpt *excerpt, struct error *error)
{
    size_t objects = 0, values = 0;
    for (size_t k = 0; k < excerpt->count; k++) {
        const struct text segment = excerpt->segments[k];
        for (size_t at = 0; at < segment.length; at++) {
            objects += segment.data[at] == '{';
            values += segment.data[at] == ',' || segment.data[at] == '[';
        }
    }
    if (objects > MAX_TREE_OBJECTS || values > MAX_TREE_VALUES)
        return fail(error, STATUS_TOO_LARGE,
                    "a part of the JSON has more than %d objects or %d values", MAX_TREE_OBJECTS,
                    MAX_TREE_VALUES);
    return true;
}

static bool read_excerpt(struct json_tree *tree, const struct excerpt *excerpt, struct error *error)
{
    json_error_t cause;
    struct place place;
    *tree = (struct json_tree){0};
    struct text segments[COUNT_OF(excerpt->segments) + 1];
    memcpy(segments, excerpt->segments, sizeof excerpt->segments);
    segments[excerpt->count] = text_of(excerpt->lacks_brace ? "}" : "");
    if (!check_size(excerpt, error) ||
        !json_tree_load(tree, segments, excerpt->count + 1, 0, &cause, error))
        return false;
    if (!tree->root)
        return explain(excerpt, &cause, error);
    if (!json_is_object(tree->root))
        return fail(error, STATUS_INVALID, "the JSON must be an object, as in {\"shape\": [3, 4]}");
    return scan(excerpt, excerpt->document.data + excerpt->document.length, &place, error);
}

static bool check_encoding(struct text *json, struct error *error)
{
    text_take_prefix(json, UTF8_BOM);
    if (memchr(json->data, '\0', json->length))
        return fail(error, STATUS_INVALID, "the JSON holds a NUL byte; it must be saved as UTF-8");
    return true;
}

static struct excerpt all_of(struct text json)
{
    return (struct excerpt){.document = json, .key = text_of(""), .segments = {json}, .count = 1};
}

bool json_read_object(struct json_tree *tree, struct text json, struct error *error)
{
    *tree = (struct json_tree){0};
    if (!check_encoding(&json, error))
        return false;
    const struct excerpt excerpt = all_of(json);
    return read_excerpt(tree, &excerpt, error);
}

json_t *json_parse_object(struct text json, struct error *error)
{
    struct json_tree tree;
    json_t *copy = NULL;
    if (json_read_object(&tree, json, error)) {
        copy = json_deep_copy(tree.root);
        if (!copy)
            fail_memory(error);
    }
    json_tree_free(&tree);
    return copy;
}

/* Sets `members` if the key's value is an object. An unclosed object runs to the text's end. */
static bool locate_members(struct json_outline *outline, const char *key, struct error *error)
{
    struct tokens tokens = {.rest = outline->json};
    const char *start = NULL, *end = outline->json.data + outline->json.length;
    int depth = 0;
    for (struct text token; next_token(&tokens, &token, error);) {
        /* jansson will refuse a comment, whose quotes and braces must not count here. */
        if (token.data[0] == '/' || token.data[0] == '#')
            text_split(&tokens.rest, "\n", &(struct text){0});
        depth += depth_change(token);
        if (start && depth == 1) {
            end = token.data;
            break;
        }
        if (depth == 1 && is_key(token, tokens.rest))
            outline->key = key_of(token);
        else if (!start && depth == 2 && token.data[0] == '{' && text_is(outline->key, key))
            start = tokens.rest.data;
    }
    if (start)
        outline->members = between(start, end);
    return !tokens.stopped;
}

/* Takes some complete members off the front, and the comma after them. Cuts fall only between two
 * keys, so the batches are all valid exactly when the entire object is. */
static struct text next_batch(struct tokens *tokens, struct error *error)
{
    const char *start = tokens->rest.data;
    bool has_key = false;
    int depth = 0;
    for (struct text token; next_token(tokens, &token, error);) {
        depth += depth_change(token);
        has_key |= token.data[0] == '"';
        if (depth == 0 && token.data[0] == ',' && has_key && token.data - start >= BATCH_BYTES &&
            comes_next(tokens->rest, '"'))
            return between(start, token.data);
    }
    return between(start, tokens->rest.data);
}

static bool visit_object(json_t *object, json_visitor *visit, void *context, struct error *error)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (object, name, value)
        if (!job_poll(error) || !visit(context, name, value, error))
            return false;
    return true;
}

/* With no visitor, only checks the syntax. */
static bool visit_batches(struct json_outline *outline, json_visitor *visit, void *context,
                          struct error *error)
{
    const struct text members = outline->members;
    struct tokens tokens = {.rest = members};
    bool ok = true;
    while (ok && tokens.rest.length > 0) {
        const struct text batch = next_batch(&tokens, error);
        if (tokens.stopped)
            return false;
        struct excerpt excerpt = {
            .document = outline->json,
            .key = outline->key,
            .segments = {{members.data - 1, 1}, batch},
            .count = 2,
            .lacks_brace = tokens.rest.length > 0,
        };
        /* The last batch keeps the text's own closing character, so that a wrong one is seen. */
        if (!excerpt.lacks_brace && tokens.rest.data < outline->json.data + outline->json.length)
            excerpt.segments[1].length++;
        struct json_tree tree;
        outline->is_faulty = !read_excerpt(&tree, &excerpt, error);
        ok = !outline->is_faulty && (!visit || visit_object(tree.root, visit, context, error));
        json_tree_free(&tree);
    }
    return ok;
}

bool json_read_outline(struct json_outline *outline, struct text json, const char *key,
                       struct error *error)
{
    *outline = (struct json_outline){.json = json, .key = text_of(""), .is_faulty = true};
    if (!check_encoding(&outline->json, error) || !locate_members(outline, key, error))
        return false;
    const struct text document = outline->json, members = outline->members;
    struct excerpt excerpt = all_of(document);
    if (members.data) {
        excerpt.segments[0] = between(document.data, members.data);
        excerpt.segments[1] =
            between(members.data + members.length, document.data + document.length);
        excerpt.count = 2;
    }
    if (read_excerpt(&outline->tree, &excerpt, error)) {
        outline->is_faulty = false;
        return true;
    }
    /* A syntax error among the members also breaks the outer parse. Report the inner error. */
    if (error->status == STATUS_INVALID)
        visit_batches(outline, NULL, NULL, error);
    outline->is_faulty = true;
    return false;
}

bool json_visit_members(struct json_outline *outline, json_t *object, json_visitor *visit,
                        void *context, struct error *error)
{
    return visit_object(object, visit, context, error) &&
           visit_batches(outline, visit, context, error);
}
