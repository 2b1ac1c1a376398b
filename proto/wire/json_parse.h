/* Reads JSON objects, with errors that name the key that they follow. */
#pragma once

#include "proto/wire/json_tree.h"

/* Call json_tree_free even after a failure. */
bool json_read_object(struct json_tree *tree, struct text json, struct error *error);
/* Gives an ordinary jansson object, which no job is charged for; or NULL. */
json_t *json_parse_object(struct text json, struct error *error);

/* An object with one member that may be too large to hold as a tree. It borrows the text. */
struct json_outline {
    struct json_tree tree; /* in which the large member is an empty object */
    struct text json, key;
    struct text members; /* between the large member's braces; NULL data if absent */
    bool is_faulty;      /* a call failed in reading the text, and not in a visitor */
};

/* The name and the value last only for the call. */
typedef bool json_visitor(void *context, const char *name, json_t *value, struct error *error);

/* Letter case and spaces do not count in `key`. Free the tree even after a failure. */
bool json_read_outline(struct json_outline *outline, struct text json, const char *key,
                       struct error *error);
/* Visits the members of `object`, which is the large member's value in the tree, and then the
 * members that were left out of the tree. Those are parsed in batches, so a name that is given
 * twice may be visited twice. */
bool json_visit_members(struct json_outline *outline, json_t *object, json_visitor *visit,
                        void *context, struct error *error);
