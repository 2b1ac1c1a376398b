/* Suggests the known name that a misspelt word was meant to be:
 *
 *     struct nearest nearest = {.word = text_of("wirte")};
 *     nearest_add(&nearest, "get", NULL);
 *     nearest_add(&nearest, "write", NULL);
 *     fail(error, STATUS_INVALID, "wirte is not a command");
 *     return error_suggest(error, &nearest, "the commands are");
 */
#pragma once

#include "proto/spec/text.h"

struct nearest {
    struct text word;
    const char *name; /* NULL if no name is near the word, or if two are equally near */
    size_t cost;      /* of the nearest so far; 0 before any */
    char names[sizeof((struct error *)0)->detail]; /* all that were added, with commas */
};

/* `aliases` are separated by spaces, and may be NULL. Letter case does not count. */
void nearest_add(struct nearest *nearest, const char *name, const char *aliases);
/* Ends the error with "; did you mean NAME?", or else with "; INTRODUCTION NAMES". Returns false.
 */
bool error_suggest(struct error *error, const struct nearest *nearest, const char *introduction);
