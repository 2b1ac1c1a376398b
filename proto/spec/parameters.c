#include "proto/spec/values.h"

#include <ctype.h>
#include <inttypes.h>

#define LIST_SEPARATORS ",;"

static bool find_word(struct text text, const struct word *words, unsigned *place)
{
    for (*place = 0; words[*place].name; ++*place)
        if (text_names(text_trim(text), words[*place].name, words[*place].aliases))
            return true;
    return false;
}

static bool fail_words(struct text text, const struct param_info *info, struct error *error)
{
    struct nearest nearest = {.word = text};
    for (const struct word *word = info->words; word->name; word++)
        nearest_add(&nearest, word->name, word->aliases);
    return fail_word(error, info->key.name, &nearest);
}

/* A list may be in brackets, and may end in a separator. */
static bool items_of(struct text text, const char *key, struct text *items, struct error *error)
{
    *items = without_brackets(text);
    if (!text_take_suffix(items, ","))
        text_take_suffix(items, ";");
    if (items->length == 0)
        return fail_key(error, key, "the list is empty");
    if (text_has(*items, ",") && text_has(*items, ";"))
        return fail_key(error, key,
                        "mixes ',' and ';'; separate with one of them, and write decimals as 0.5");
    return true;
}

static bool parse_words(struct text text, const struct param_info *info, struct number *number,
                        struct error *error)
{
    struct text rest;
    if (!items_of(text, info->key.name, &rest, error))
        return false;
    *number = (struct number){.form = NUMBER_WORDS};
    for (struct text item; text_split(&rest, LIST_SEPARATORS, &item);) {
        unsigned place = 0;
        if (!find_word(item, info->words, &place))
            return fail_words(item, info, error);
        if (number->words & 1U << place)
            return fail_key(error, info->key.name, "lists %s twice", info->words[place].name);
        number->words |= 1U << place;
    }
    return true;
}

/* Such as the 000 of 1,000 or the 05 of 0,05. */
static bool is_rest_of_a_number(struct text item)
{
    return item.length > 1 && item.data[0] == '0' && isdigit((unsigned char)item.data[1]);
}

static bool parse_item(struct text item, const char *key, struct number *number,
                       struct error *error)
{
    if (parse_number(item, key, number, error))
        return true;
    if (text_has(text_trim(item), " \t\n"))
        fail_key(error, key, QUOTED " is not a number; separate numbers with commas, as in 1,2,7",
                 QUOTE(text_trim(item)));
    return false;
}

static bool parse_list(struct text text, const char *key, struct list *list, struct error *error)
{
    struct text rest;
    if (!items_of(text, key, &rest, error))
        return false;
    const bool by_commas = text_has(rest, ",");
    list->count = 0;
    list->has_rounded = false;
    for (struct text item; text_split(&rest, LIST_SEPARATORS, &item);) {
        struct number number;
        if (list->count == MAX_LIST)
            return fail_key(error, key, "a list has at most %d numbers", MAX_LIST);
        if (by_commas && list->count > 0 && is_rest_of_a_number(item))
            return fail_key(error, key,
                            QUOTED " looks like the rest of a number, but commas separate numbers; "
                                   "write 1_000 or 0.05",
                            QUOTE(item));
        if (!parse_item(item, key, &number, error))
            return false;
        list_append(list, &number);
    }
    return true;
}

static bool parse_rows_and_columns(struct text text, const struct param_info *info,
                                   struct number *number, struct error *error)
{
    uint64_t extents[MAX_RANK];
    int rank = 0;
    if (!parse_extents(text, info->key.name, extents, &rank, error) || rank != 2)
        return fail_key(error, info->key.name,
                        QUOTED " is neither rows x columns, as in 128x128 or 1x32, nor %s",
                        QUOTE(text), info->words[0].name);
    *number = (struct number){.form = NUMBER_EXTENTS, .rows = extents[0], .columns = extents[1]};
    return true;
}

/* A dtype's own name, as float32 is for torch.float32. Other text stays as it is. */
static struct text canonical_dtype(struct text text)
{
    const struct dtype *dtype = NULL;
    struct error ignored;
    return parse_dtype(text, &dtype, &ignored) ? text_of(dtype->name) : text;
}

bool parse_parameter(struct text text, enum param param, struct spec *spec, struct error *error)
{
    const struct param_info *info = &params[param];
    struct number *number = &spec->params[param];
    unsigned place = 0;
    if (param == PARAM_SCALE_DTYPE)
        text = canonical_dtype(text);
    /* With `none` the parameter stays absent, but in a manifest still overrides a rule's value. */
    if (info->role == ROLE_OVERLAY && info->words && text_is(text_trim(text), "none"))
        return true;
    if (info->syntax == SYNTAX_WORDS)
        return parse_words(text, info, number, error);
    if (info->words && find_word(text, info->words, &place)) {
        *number = (struct number){.form = NUMBER_WORD, .word = place};
        return true;
    }
    if (info->words && info->syntax == SYNTAX_WORD)
        return fail_words(text, info, error);
    if (info->syntax == SYNTAX_EXTENTS)
        return parse_rows_and_columns(text, info, number, error);
    if (info->syntax == SYNTAX_LIST) {
        *number = (struct number){.form = NUMBER_LIST};
        return parse_list(text, info->key.name, &spec->list, error);
    }
    if (parse_number(text, info->key.name, number, error))
        return true;
    if (info->words)
        fail_key(error, info->key.name, QUOTED " is neither a number such as 0.5 nor %s",
                 QUOTE(text), info->words[0].name);
    return false;
}

static void write_number(FILE *out, struct number number)
{
    if (number.form == NUMBER_INTEGER)
        fputs(integer_digits(number.integer).text, out);
    else
        fputs(real_digits(number.real).text, out);
}

static void write_list(FILE *out, const struct list *list)
{
    for (unsigned at = 0; at < list->count; at++) {
        if (at > 0)
            fputc(',', out);
        struct number number = list_at(list, at);
        if (number.real == 0) /* so that -0 keeps its sign */
            number.form = NUMBER_REAL;
        write_number(out, number);
    }
}

static void write_words(FILE *out, unsigned chosen, const struct word *words)
{
    const char *separator = "";
    for (unsigned place = 0; words[place].name; place++) {
        if (chosen & 1U << place) {
            fprintf(out, "%s%s", separator, words[place].name);
            separator = ",";
        }
    }
}

void write_parameter(FILE *out, const struct spec *spec, enum param param)
{
    const struct number *number = &spec->params[param];
    switch (number->form) {
    case NUMBER_WORD:
        fputs(params[param].words[number->word].name, out);
        break;
    case NUMBER_WORDS:
        write_words(out, number->words, params[param].words);
        break;
    case NUMBER_EXTENTS:
        fprintf(out, "%" PRIu64 "x%" PRIu64, number->rows, number->columns);
        break;
    case NUMBER_LIST:
        write_list(out, &spec->list);
        break;
    default:
        write_number(out, *number);
    }
}
