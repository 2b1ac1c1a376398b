#include "proto/wire/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"

bool looks_like_json(struct text body, bool is_protobuf)
{
    text_take_prefix(&body, UTF8_BOM);
    /* In protobuf a newline and '{' are valid: they begin field 1, with 123 bytes. */
    if (!is_protobuf)
        body = text_trim(body);
    return text_take_prefix(&body, "{");
}

/* Whether the item may be an integer that has lost its last digits. */
static bool is_rounded(const json_t *item)
{
    return json_is_real(item) && fabs(json_real_value(item)) >= 0x1p53;
}

static bool write_item(FILE *out, enum key key, const json_t *item)
{
    if (json_is_integer(item))
        fprintf(out, "%" JSON_INTEGER_FORMAT ",", json_integer_value(item));
    else if (json_is_real(item) && (key >= KEY_FIRST_PARAM || !is_rounded(item)))
        fprintf(out, "%s,", real_digits(json_real_value(item)).text);
    else if (json_is_string(item) && !strchr(json_string_value(item), ','))
        fprintf(out, "%s,", json_string_value(item));
    else
        return false;
    return true;
}

static bool write_items(FILE *out, enum key key, const json_t *list, struct error *error)
{
    for (size_t k = 0; k < json_array_size(list); k++) {
        if (!job_poll(error))
            return false;
        if (!write_item(out, key, json_array_get(list, k)))
            return fail_key(error, key_info(key)->name,
                            "each item of the list must be %s or a string",
                            key >= KEY_FIRST_PARAM ? "a number" : "an integer");
    }
    return true;
}

static bool decode_list(struct request *request, enum key key, const json_t *list,
                        struct error *error)
{
    struct buffer joined;
    if (!buffer_open(&joined, error))
        return false;
    const bool written = write_items(joined.file, key, list, error);
    const bool ok = buffer_finish_if(&joined, written, error) &&
                    request_set(request, key, text_of(joined.data), error);
    free(joined.data);
    for (size_t k = 0; ok && k < json_array_size(list); k++)
        request->spec.list.has_rounded |= is_rounded(json_array_get(list, k));
    return ok;
}

bool decode_json_value(struct request *request, enum key key, const json_t *value,
                       struct error *error)
{
    const bool is_truth =
        key >= KEY_FIRST_PARAM && params[key - KEY_FIRST_PARAM].words == truth_words;
    const bool numeric = key_syntax(key) != SYNTAX_WORD || is_truth;
    const bool listed = key_syntax(key) != SYNTAX_WORD && key_syntax(key) != SYNTAX_NUMBER;
    bool ok = true;
    if (json_is_string(value))
        ok = request_set(request, key, text_of(json_string_value(value)), error);
    else if (numeric && json_is_integer(value))
        ok = request_set(request, key, text_of(integer_digits(json_integer_value(value)).text),
                         error);
    else if (numeric && json_is_real(value))
        ok = request_set_real(request, key, json_real_value(value), error);
    else if (is_truth && json_is_boolean(value))
        ok = request_set(request, key, text_of(truth_words[json_is_true(value)].name), error);
    else if (listed && json_is_array(value))
        ok = decode_list(request, key, value, error);
    else if (is_truth && !json_is_null(value))
        ok = fail_key(error, key_info(key)->name, "must be true or false");
    else if (!json_is_null(value))
        ok = fail_key(error, key_info(key)->name, "must be %s%sa string", listed ? "a list, " : "",
                      numeric ? "a number or " : "");
    request->shape_continues = false;
    return ok;
}

bool decode_json(struct request *request, struct text json, struct error *error)
{
    struct json_tree tree;
    json_t *value = NULL;
    const char *name = NULL;
    bool ok = json_read_object(&tree, json, error);
    json_object_foreach (tree.root, name, value) {
        enum key key = 0;
        ok = ok && key_find(text_of(name), &key, error) &&
             decode_json_value(request, key, value, error);
        if (!ok)
            break;
    }
    json_tree_free(&tree);
    return ok;
}
