/* key=value pairs: arguments, query strings and forms. Each decoder adds keys to a request; a key
 * that is already there is an error. */
#pragma once

#include "proto/spec/request.h"

/* One `key=value`, taken literally. */
bool decode_pair(struct request *request, struct text pair, struct error *error);
/* Whether one argument of a command holds a whole spec, for decode_form: it is a URL, or pairs
 * joined by '&'. An argument that starts with `name=` never does, since a name may hold any
 * character. */
bool is_whole_spec(struct text argument);
/* A query string or form body; or a tensor's URL, whole or from its path on, of which only the
 * query counts. */
bool decode_form(struct request *request, struct text form, struct error *error);

/* Gets one decoded pair. `value.data` is NULL for a name with no '='. */
typedef bool form_visitor(void *context, struct text name, struct text value, struct error *error);
/* Visits each pair of any query string or form body, until one fails. The decoded texts stay in
 * `scratch`, which needs `form.length` bytes. */
bool form_parse(struct text form, char *scratch, form_visitor *visit, void *context,
                struct error *error);
/* As form_parse, for a visitor that keeps no text: the scratch is freed on return. */
bool form_visit(struct text form, form_visitor *visit, void *context, struct error *error);
/* Undoes percent escapes into `out`, which may be the text itself; in a form, '+' is a space. */
bool percent_decode(struct text text, bool form, char *out, size_t *length, struct error *error);
