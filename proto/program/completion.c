#include "proto/program/completion.h"

#include <string.h>

#include "proto/program/key_words.h"

#define CANDIDATE_BYTES 64

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool asks_to_complete(int argc, char **argv)
{
    return argc > 2 && strcmp(argv[1], "--complete") == 0;
}

void completion_begin(const char *kind, const char *word, const char *rest)
{
    printf("%s\n%.*s\n", kind, (int)(rest - word), word);
}

void completion_offer(const char *rest, const char *candidate, const char *help)
{
    if (starts_with(candidate, rest))
        printf("%s%s%s\n", candidate, help ? "\t" : "", help ? help : "");
}

static const char *last_item(const char *list)
{
    const char *comma = strrchr(list, ',');
    return comma ? comma + 1 : list;
}

static void complete_key_word(enum key key, const char *word, const char *rest)
{
    completion_begin("words", word, rest);
    for (size_t k = 0; key_word(key, k); k++)
        completion_offer(rest, key_word(key, k), NULL);
}

static bool starts_a_pair(const char *word)
{
    for (enum key key = 0; key < KEY_COUNT; key++)
        if (starts_with(key_info(key)->name, word))
            return true;
    return strchr(word, '=') != NULL;
}

/* KEY=VALUE */
static void complete_pair(const char *word)
{
    const char *equals = strchr(word, '=');
    enum key key = 0;
    struct error ignored;
    if (!equals) {
        completion_begin("keys", word, word);
        for (; key < KEY_COUNT; key++) {
            char candidate[CANDIDATE_BYTES];
            snprintf(candidate, sizeof candidate, "%s=", key_info(key)->name);
            completion_offer(word, candidate, key_info(key)->help);
        }
    } else if (key_find((struct text){word, (size_t)(equals - word)}, &key, &ignored)) {
        const bool is_list = key_syntax(key) == SYNTAX_WORDS;
        complete_key_word(key, word, is_list ? last_item(equals + 1) : equals + 1);
    }
}

/* A placeholder of the help names a kind of path, or has choices between bars. A choice with
 * capitals, such as N or HOST:PORT, is not to be typed as it stands. */
static void complete_placeholder(struct text placeholder, const char *word, const char *rest)
{
    if (text_names(placeholder, "FILE", "MANIFEST PATH")) {
        completion_begin("files", word, rest);
    } else if (text_is(placeholder, "DIR")) {
        completion_begin("folders", word, rest);
    } else if (starts_with(rest, "unix:")) {
        completion_begin("files", word, rest + strlen("unix:"));
    } else {
        completion_begin("words", word, rest);
        for (struct text choice; text_split(&placeholder, "|", &choice);) {
            char candidate[CANDIDATE_BYTES];
            snprintf(candidate, sizeof candidate, "%.*s", QUOTE(choice));
            if (!text_has(choice, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
                completion_offer(rest, candidate, NULL);
        }
    }
}

static void complete_flag_value(const struct flag *flag, const char *word, const char *value)
{
    if (flag->set == flag_devices)
        complete_key_word(KEY_DEVICE, word, last_item(value));
    else
        complete_placeholder(text_of(flag->argument), word, value);
}

/* The flag that `name` spells as --NAME or -LETTER, if it takes a value. Otherwise NULL. */
static const struct flag *flag_with_value(const struct flag *flags, struct text name)
{
    const bool is_long = text_take_prefix(&name, "--");
    const bool is_letter = !is_long && text_take_prefix(&name, "-") && name.length == 1;
    for (const struct flag *flag = flags; flag->name; flag++)
        if ((is_long && text_equals(name, flag->name)) || (is_letter && *name.data == flag->letter))
            return flag->argument ? flag : NULL;
    return NULL;
}

/* --NAME or --NAME=VALUE */
static void complete_flag(const struct flag *flags, const char *word)
{
    const char *equals = strchr(word, '=');
    if (equals) {
        const struct flag *flag =
            flag_with_value(flags, (struct text){word, (size_t)(equals - word)});
        if (flag)
            complete_flag_value(flag, word, equals + 1);
        return;
    }
    completion_begin("words", word, word);
    completion_offer(word, "--help", "show the help"); /* which not every table has */
    for (const struct flag *flag = flags; flag->name; flag++) {
        char candidate[CANDIDATE_BYTES];
        snprintf(candidate, sizeof candidate, "--%s", flag->name);
        if (strcmp(candidate, "--help") != 0)
            completion_offer(word, candidate, flag->help);
    }
}

/* Empty if the usage has no such argument. One that ends in "..." repeats. */
static struct text placeholder_at(const char *usage, int position)
{
    struct text rest = text_of(usage), item;
    for (int k = 0; text_split(&rest, " ", &item) && !text_take_prefix(&item, "-"); k++)
        if (text_take_suffix(&item, "...") || k == position)
            return item;
    return text_of("");
}

void complete_arguments(const struct flag *flags, const char *usage, int argc, char **argv)
{
    const struct flag *awaiting_value = NULL;
    int position = 0;
    for (int k = 2; k < argc - 1; k++) {
        if (awaiting_value)
            awaiting_value = NULL;
        else if (argv[k][0] == '-' && argv[k][1])
            awaiting_value = flag_with_value(flags, text_of(argv[k]));
        else
            position++;
    }
    const char *word = argv[argc - 1];
    const struct text placeholder = placeholder_at(usage, position);
    if (awaiting_value)
        complete_flag_value(awaiting_value, word, word);
    else if (*word == '-' || placeholder.length == 0)
        complete_flag(flags, word);
    else if (!text_equals(placeholder, "KEY=VALUE"))
        complete_placeholder(placeholder, word, word);
    else if (starts_a_pair(word))
        complete_pair(word);
    else if (starts_with(usage, "FILE")) /* verify takes several shards in place of keys */
        completion_begin("files", word, word);
}
