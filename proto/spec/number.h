/* Numbers, read both as float64 and, where they are whole, exactly. Each parser takes the spellings
 * that docs/spec.md lists, ignores the spaces around them, and blames its key. */
#pragma once

#include "proto/spec/text.h"

#define MAX_NUMBER_LENGTH 1200 /* more than any float64 written out in full */

bool parse_number(struct text text, const char *key, struct number *number, struct error *error);
bool parse_integer(struct text text, const char *key, int128 min, int128 max, int128 *value,
                   struct error *error);
/* number_integer, for callers that are not between default_env_enter and default_env_leave. */
bool require_integer(const struct number *number, const char *key, int128 min, int128 max,
                     int128 *value, struct error *error);
