/* Answers the shells' completion scripts, client/cli/completion.bash and completion.zsh.
 *
 * A script runs `PROGRAM --complete WORD...` with the words up to the cursor; the last may be
 * empty. The answer, on standard output, has these lines:
 *
 *   1. "words", "keys" (words that no space follows), "files" or "folders". The shell finds the
 *      last two itself.
 *   2. The start of the last word that stays as it is, such as "dtype=". It may be empty.
 *   3. Each candidate for the rest of that word, with a tab and its help if it has any. */
#pragma once

#include "proto/program/flags.h"

bool asks_to_complete(int argc, char **argv);
/* Answers, if asks_to_complete holds. `usage` has the placeholders of the arguments that are not
 * options, such as "FILE KEY=VALUE...". */
void complete_arguments(const struct flag *flags, const char *usage, int argc, char **argv);

/* For an answer of one's own. `rest` points into `word`, after the part that stays. */
void completion_begin(const char *kind, const char *word, const char *rest);
/* Prints the candidate if it starts with `rest`. `help` may be NULL. */
void completion_offer(const char *rest, const char *candidate, const char *help);
