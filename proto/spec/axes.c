#include "proto/spec/values.h"

#include <ctype.h>

struct text without_brackets(struct text text)
{
    text = text_trim(text);
    struct text inner = text;
    if (text_take_prefix(&inner, "(") && text_take_suffix(&inner, ")"))
        text = text_trim(inner);
    inner = text;
    if (text_take_prefix(&inner, "[") && text_take_suffix(&inner, "]"))
        text = text_trim(inner);
    return text;
}

/* The items of a list, for text_split. The list may be empty, or end in a comma as Python's do. */
static struct text list_items(struct text text)
{
    text = without_brackets(text);
    if (text.length == 0)
        return (struct text){NULL, 0};
    text_take_suffix(&text, ",");
    return text;
}

bool parse_extents(struct text text, const char *key, uint64_t shape[MAX_RANK], int *rank,
                   struct error *error)
{
    text = text_trim(text);
    const struct text given = text;
    text_take_prefix(&text, "torch.Size");
    struct text rest = list_items(text), item;
    const bool by_commas = text_has(rest, ",");
    if (by_commas && text_has(rest, "xX"))
        return fail_key(error, key, QUOTED " mixes ',' and 'x'; write 3,4 or 3x4", QUOTE(given));
    for (int position = 0; text_split(&rest, by_commas ? "," : "xX", &item); position++) {
        struct number number = {0};
        int128 extent = 0;
        item = text_trim(item);
        if (by_commas && position > 0 && item.length == 3 && item.data[0] == '0' &&
            isdigit((unsigned char)item.data[1]))
            return fail_key(error, key,
                            QUOTED " looks like thousands, but commas separate axes; write 1_000",
                            QUOTE(given));
        if (!parse_number(item, key, &number, error))
            return fail_key(error, key, QUOTED " is not a list of extents such as 3,4 or 3x4",
                            QUOTE(given));
        if (!require_integer(&number, key, 0, INT64_MAX, &extent, error))
            return false;
        if (*rank == MAX_RANK)
            return fail_key(error, key, "has more than %d axes", MAX_RANK);
        shape[(*rank)++] = (uint64_t)extent;
    }
    return true;
}

/* Leaves *position alone if the text is empty. A position beyond int64 is clamped, since a slice is
 * clipped to its axis anyway. */
static bool parse_position(struct text text, bool *given, int64_t *position, struct error *error)
{
    int128 value = 0;
    *given = text_trim(text).length > 0;
    if (!*given)
        return true;
    if (!parse_integer(text, "slice", -INTEGER_LIMIT, INTEGER_LIMIT, &value, error))
        return false;
    if (value > INT64_MAX)
        value = INT64_MAX;
    if (value < INT64_MIN)
        value = INT64_MIN;
    *position = (int64_t)value;
    return true;
}

static bool parse_slice(struct text text, struct slice *slice, struct error *error)
{
    struct text rest = text, fields[3] = {{"", 0}, {"", 0}, {"", 0}};
    size_t count = 0;
    bool has_step = false;
    *slice = (struct slice){.kind = text_has(text, ":") ? SLICE_RANGE : SLICE_INDEX, .step = 1};
    if (text_is(text, "...")) {
        slice->kind = SLICE_ELLIPSIS;
        return true;
    }
    while (count < COUNT_OF(fields) && text_split(&rest, ":", &fields[count]))
        count++;
    if (rest.data || text.length == 0)
        return fail_key(error, "slice", QUOTED " is neither start:stop:step nor an index",
                        QUOTE(text));
    if (!parse_position(fields[0], &slice->has_start, &slice->start, error) ||
        !parse_position(fields[1], &slice->has_stop, &slice->stop, error) ||
        !parse_position(fields[2], &has_step, &slice->step, error))
        return false;
    return slice->step > 0 || fail_key(error, "slice", "a step must be above 0");
}

bool parse_slices(struct text text, struct spec *spec, struct error *error)
{
    struct text rest = list_items(text), item;
    for (spec->slice_count = 0; text_split(&rest, ",", &item); spec->slice_count++) {
        if (spec->slice_count == COUNT_OF(spec->slices))
            return fail_key(error, "slice", "has more than %d axes", MAX_RANK);
        if (!parse_slice(text_trim(item), &spec->slices[spec->slice_count], error))
            return false;
    }
    return true;
}
