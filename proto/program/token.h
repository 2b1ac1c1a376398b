/* Bearer tokens. */
#pragma once

#include "proto/spec/text.h"

#define TOKEN_VARIABLE "TENSORWELL_TOKEN"

/* Zeros follow the text. */
struct token {
    char text[1024];
};

/* The file holds one token. A byte-order mark and the white space around it are dropped. */
bool token_read(struct token *token, const char *path, struct error *error);
/* The token of the file at `path`, or if that is NULL, of TOKEN_VARIABLE. With neither, the token's
 * text is empty. An empty variable is an error: a script's missing secret must not open a daemon.
 */
bool token_find(struct token *token, const char *path, struct error *error);
/* In a time that depends on neither the token nor how much of it the candidate matches. */
bool token_matches(const struct token *token, struct text candidate);
