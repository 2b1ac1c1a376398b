/* Building JSON documents. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* A JSON string of any text: if that is not UTF-8, its bytes above ASCII become '?'. */
json_t *text_json(const char *string);

/* Writes `before`, and then the text as text_json has it. False if memory ran out. */
bool write_json_string(FILE *out, const char *before, const char *string);
/* The document's text and a newline, terminated, for the caller to free. NULL if the document is
 * NULL, or if memory ran out. */
char *json_line(const json_t *json, size_t flags, size_t *length);

/* Each takes ownership of both JSON arguments, and gives NULL if either is NULL, so that one check
 * at the end finds a failed allocation. */
static inline json_t *json_with(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static inline json_t *json_put(json_t *object, const char *name, json_t *value)
{
    if (json_object_set_new(object, name, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}
