/* A safetensors header is the length of a JSON object, and then that object. jansson parses one
 * name or one entry at a time: a tree of the entire header would take ten times its size. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/formats/safetensors.h"
#include "proto/formats/stored.h"
#include "proto/program/log.h"
#include "proto/wire/json_build.h"
#include "proto/wire/json_tree.h"

#define LENGTH_BYTES 8
#define SHORTEST_HEADER (LENGTH_BYTES + 2)

static const struct stored_type {
    const char *name;
    unsigned bits;
} types[] = {
    {"BOOL", 8}, {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6},     {"U8", 8},
    {"I8", 8},   {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8},     {"F8_E4M3FNUZ", 8},
    {"I16", 16}, {"U16", 16},    {"F16", 16},    {"F8_E5M2FNUZ", 8}, {"BF16", 16},
    {"I32", 32}, {"U32", 32},    {"F32", 32},    {"C64", 64},        {"F64", 64},
    {"I64", 64}, {"U64", 64},
};

static bool fail_damaged(struct error *error, const char *cause)
{
    return fail_header(error, "safetensors", cause);
}

static uint64_t json_length(struct text prefix)
{
    uint64_t length = 0;
    memcpy(&length, prefix.data, LENGTH_BYTES);
    return length;
}

static struct text json_of(struct text header)
{
    return (struct text){header.data + LENGTH_BYTES, header.length - LENGTH_BYTES};
}

/* There is no magic number, so this looks for a possible length and the start of an object. */
bool safetensors_begins(struct text prefix)
{
    if (prefix.length < SHORTEST_HEADER || json_length(prefix) > MAX_STORED_HEADER_BYTES)
        return false;
    struct text rest = json_of(prefix);
    return header_take(&rest, "{") &&
           (rest.length == 0 || text_has((struct text){rest.data, 1}, "\"} \t\r\n"));
}

bool safetensors_header_length(struct text prefix, size_t *length, struct error *error)
{
    if (prefix.length < SHORTEST_HEADER)
        return fail_damaged(error, "the file ends inside it");
    *length = LENGTH_BYTES + json_length(prefix);
    if (*length < SHORTEST_HEADER || json_length(prefix) > MAX_STORED_HEADER_BYTES)
        return fail_damaged(error, "its length is impossible");
    return true;
}

/* Entries */

static const struct stored_type *find_type(const json_t *dtype)
{
    const struct text name = {json_string_value(dtype), json_string_length(dtype)};
    for (size_t k = 0; name.data && k < COUNT_OF(types); k++)
        if (text_equals(name, types[k].name))
            return &types[k];
    return NULL;
}

/* False unless the value is a list of integers from 0 up. */
static bool copy_counts(const json_t *list, uint64_t *counts)
{
    for (size_t k = 0; k < json_array_size(list); k++) {
        const json_t *count = json_array_get(list, k);
        if (!json_is_integer(count) || json_integer_value(count) < 0)
            return false;
        counts[k] = (uint64_t)json_integer_value(count);
    }
    return json_is_array(list);
}

static bool has_right_size(const struct safetensors_item *item, unsigned element_bits)
{
    uint64_t elements = 1, bits = 0;
    for (int axis = 0; axis < item->rank; axis++)
        if (__builtin_mul_overflow(elements, item->shape[axis], &elements))
            return false;
    return !__builtin_mul_overflow(elements, element_bits, &bits) && bits % 8 == 0 &&
           item->begin + bits / 8 == item->end;
}

/* Sets all of the item but its name. */
static bool read_entry(const json_t *entry, struct safetensors_item *item, struct arena *arena,
                       struct error *error)
{
    const struct stored_type *type = find_type(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    if (!json_object_get(entry, "dtype") || !shape || !offsets)
        return fail_damaged(error, "dtype, shape or data_offsets is missing");
    if (!type)
        return fail_damaged(error, "the dtype is none of safetensors'");
    uint64_t range[2] = {0};
    uint64_t *extents = arena_alloc(arena, json_array_size(shape) * sizeof *extents, error);
    if (!extents)
        return false;
    if (!copy_counts(shape, extents))
        return fail_damaged(error, "the shape is not a list of counts");
    if (json_array_size(offsets) != 2 || !copy_counts(offsets, range))
        return fail_damaged(error, "data_offsets is not two counts");
    item->type = type->name;
    item->shape = extents;
    item->rank = (int)json_array_size(shape);
    item->begin = range[0];
    item->end = range[1];
    return has_right_size(item, type->bits) ||
           fail_damaged(error, "the dtype, shape and data_offsets do not agree");
}

/* The header's JSON */

struct parser {
    struct text header, rest;
    struct json_tree tree; /* of the value that was taken last */
    struct safetensors_list *list;
    size_t capacity;
};

static bool fail_here(const struct parser *parser, const char *cause, struct error *error)
{
    return fail(error, STATUS_INVALID, "the safetensors header is damaged: %s, near byte %td",
                cause, parser->rest.data - parser->header.data);
}

static bool expect(struct parser *parser, const char *token, struct error *error)
{
    return header_take(&parser->rest, token) || fail_here(parser, "invalid JSON", error);
}

static bool take_value(struct parser *parser, struct error *error)
{
    const size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL;
    json_error_t cause;
    json_tree_free(&parser->tree);
    if (!json_tree_load(&parser->tree, &parser->rest, 1, flags, &cause, error))
        return false;
    parser->rest.data += cause.position;
    parser->rest.length -= (size_t)cause.position;
    return parser->tree.root || fail_here(parser, cause.text, error);
}

/* Takes a string of printable ASCII with no escapes. Nearly every name is one, and jansson would
 * take ten times as long over it. */
static bool take_plain_string(struct text *rest, struct text *string)
{
    struct text inside = *rest;
    size_t length = 0;
    if (!header_take(&inside, "\""))
        return false;
    for (; length < inside.length && inside.data[length] != '"'; length++)
        if (!isprint((unsigned char)inside.data[length]) || inside.data[length] == '\\')
            return false;
    if (length == inside.length)
        return false;
    *string = (struct text){inside.data, length};
    *rest = (struct text){inside.data + length + 1, inside.length - length - 1};
    return true;
}

/* The string lasts until the next value is taken. */
static bool take_string(struct parser *parser, struct text *string, struct error *error)
{
    if (take_plain_string(&parser->rest, string))
        return true;
    if (!take_value(parser, error))
        return false;
    const json_t *value = parser->tree.root;
    *string = (struct text){json_string_value(value), json_string_length(value)};
    return json_is_string(value) || fail_here(parser, "a string is expected", error);
}

/* Takes the value of the member with that name. */
typedef bool member_reader(struct parser *parser, struct text name, struct error *error);

static bool take_object(struct parser *parser, member_reader *take_member, struct error *error)
{
    if (!header_take(&parser->rest, "{"))
        return fail_here(parser, "an object is expected", error);
    if (header_take(&parser->rest, "}"))
        return true;
    do {
        struct text name;
        if (!take_string(parser, &name, error) || !expect(parser, ":", error) ||
            !take_member(parser, name, error))
            return false;
    } while (header_take(&parser->rest, ","));
    return expect(parser, "}", error);
}

static bool skip_string(struct parser *parser, struct text name, struct error *error)
{
    (void)name;
    struct text string;
    return take_string(parser, &string, error);
}

static bool take_metadata(struct parser *parser, struct error *error)
{
    const char *start = parser->rest.data;
    if (parser->list->metadata.data)
        return fail_here(parser, "__metadata__ is given twice", error);
    if (!header_take(&parser->rest, "null") && !take_object(parser, skip_string, error))
        return error_add_context(error, "__metadata__");
    parser->list->metadata = (struct text){start, (size_t)(parser->rest.data - start)};
    return true;
}

/* Puts ENCODED_NUL for each U+0000. */
static const char *copy_name(struct text name, struct arena *arena, struct error *error)
{
    if (!memchr(name.data, '\0', name.length))
        return arena_copy(arena, name.data, name.length, error);
    char *copy = arena_alloc(arena, 2 * name.length + 1, error), *out = copy;
    for (size_t at = 0; copy && at < name.length; at++)
        out = name.data[at] ? mempcpy(out, name.data + at, 1) : stpcpy(out, ENCODED_NUL);
    return copy;
}

static bool take_tensor(struct parser *parser, struct text key, struct error *error)
{
    struct safetensors_list *list = parser->list;
    if (text_equals(key, "__metadata__"))
        return take_metadata(parser, error);
    const char *name = copy_name(key, &list->arena, error);
    if (!name)
        return false;
    if (list->count == parser->capacity) {
        parser->capacity = 2 * parser->capacity + 64;
        struct safetensors_item *items = reallocarray(list->items, parser->capacity, sizeof *items);
        if (!items)
            return fail_memory(error);
        list->items = items;
    }
    struct safetensors_item *item = &list->items[list->count++];
    *item = (struct safetensors_item){.name = name};
    if (!take_value(parser, error) || !read_entry(parser->tree.root, item, &list->arena, error))
        return error_add_tensor(error, name);
    return true;
}

/* The list */

static int compare_names(const void *left, const void *right)
{
    const struct safetensors_item *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static int compare_offsets(const void *left, const void *right)
{
    const struct safetensors_item *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return compare_names(a, b);
}

/* Checks that the names differ and that the data has no gaps, and sorts the items by offset. */
static bool sort_items(struct safetensors_list *list, struct error *error)
{
    struct safetensors_item *items = list->items;
    qsort(items, list->count, sizeof *items, compare_names);
    for (size_t k = 1; k < list->count; k++) {
        if (compare_names(&items[k - 1], &items[k]) == 0) {
            fail_damaged(error, "the name is given twice");
            return error_add_tensor(error, items[k].name);
        }
    }
    qsort(items, list->count, sizeof *items, compare_offsets);
    for (size_t k = 0; k < list->count; k++) {
        if (items[k].begin != list->data_bytes)
            return fail_damaged(error, "the tensors overlap, or leave a gap");
        list->data_bytes = items[k].end;
    }
    return true;
}

bool safetensors_list(struct text header, struct safetensors_list *list, struct error *error)
{
    struct parser parser = {.header = header, .rest = json_of(header), .list = list};
    *list = (struct safetensors_list){0};
    if (memchr(parser.rest.data, '\0', parser.rest.length)) /* jansson overlooks some */
        return fail_damaged(error, "it holds a NUL byte");
    const bool is_parsed = take_object(&parser, take_tensor, error);
    json_tree_free(&parser.tree);
    if (!is_parsed)
        return false;
    if (!header_is_finished(parser.rest))
        return fail_here(&parser, "only white space may follow the object", error);
    return list->count == 0 || sort_items(list, error);
}

void safetensors_list_free(struct safetensors_list *list)
{
    free(list->items);
    arena_free(&list->arena);
    *list = (struct safetensors_list){0};
}

struct stored_tensor safetensors_tensor(const struct safetensors_item *item)
{
    struct stored_tensor tensor = {
        .name = item->name, .dtype = safetensors_dtype(item->type), .rank = item->rank};
    snprintf(tensor.type, sizeof tensor.type, "%s", item->type);
    for (int axis = 0; axis < item->rank && axis < MAX_RANK; axis++)
        tensor.shape[axis] = item->shape[axis];
    if (tensor.dtype && tensor.dtype->is_pair &&
        !safetensors_count_pairs(tensor.rank, tensor.shape))
        tensor.dtype = NULL;
    return tensor;
}

static bool add_json(json_t *object, const struct safetensors_item *item, struct error *error)
{
    if (strstr(item->name, ENCODED_NUL))
        return fail(error, STATUS_INVALID, "no tensor can be made with a NUL in its name");
    if (item->rank > MAX_RANK)
        return fail(error, STATUS_INVALID, "it has %d axes, and at most %d can be made", item->rank,
                    MAX_RANK);
    json_t *shape = json_array();
    for (int axis = 0; axis < item->rank; axis++)
        shape = json_with(shape, json_integer((json_int_t)item->shape[axis]));
    json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", item->type, "shape", shape,
                              "data_offsets", (json_int_t)item->begin, (json_int_t)item->end);
    return json_object_set_new(object, item->name, entry) == 0 || fail_memory(error);
}

json_t *safetensors_json(const struct safetensors_list *list, struct error *error)
{
    json_t *object = json_object();
    if (!object)
        fail_memory(error);
    for (size_t k = 0; object && k < list->count; k++) {
        if (!add_json(object, &list->items[k], error)) {
            error_add_tensor(error, list->items[k].name);
            json_decref(object);
            return NULL;
        }
    }
    return object;
}
