#include "proto/formats/safetensors_read.h"

#include <stdlib.h>
#include <string.h>

#include "proto/formats/safetensors.h"
#include "proto/wire/json_build.h"

/* A header is the length of a JSON object, and then that object. */
#define LENGTH_BYTES 8
#define SHORTEST_HEADER (LENGTH_BYTES + 2)
#define MAX_FIELD_DEPTH 125 /* the library's 127 levels, less the header and the entry */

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

static uint64_t json_length(struct text prefix)
{
    uint64_t length = 0;
    memcpy(&length, prefix.data, LENGTH_BYTES);
    return length;
}

/* There is no magic number, so this looks for a possible length and the start of an object. */
bool safetensors_begins(struct text prefix)
{
    if (prefix.length < SHORTEST_HEADER || json_length(prefix) > MAX_STORED_HEADER_BYTES)
        return false;
    struct json_scan scan = {.at = prefix.data + LENGTH_BYTES, .end = prefix.data + prefix.length};
    if (!scan_word(&scan, "{"))
        return false;
    return scan.at == scan.end || text_has((struct text){scan.at, 1}, "\"} \t\r\n");
}

bool safetensors_header_length(struct text prefix, size_t *length, struct error *error)
{
    if (prefix.length < SHORTEST_HEADER)
        return fail_header(error, "safetensors", "the file ends inside it");
    *length = LENGTH_BYTES + json_length(prefix);
    return check_text_length(json_length(prefix), "safetensors", error);
}

/* An entry while it is read. */
struct entry {
    struct safetensors_item item;
    const struct stored_type *type;
    uint64_t elements; /* UINT64_MAX if they overflow */
};

/* "F32", or {"F32": null}. */
static bool read_type(struct json_scan *scan, struct entry *entry)
{
    char name[16];
    const bool wrapped = scan_word(scan, "{");
    if (!scan_string(scan, name, sizeof name))
        return false;
    if (wrapped && !(scan_word(scan, ":") && scan_word(scan, "null") && scan_word(scan, "}")))
        return false;
    for (size_t k = 0; k < COUNT_OF(types) && !entry->type; k++)
        if (strcmp(name, types[k].name) == 0)
            entry->type = &types[k];
    return entry->type != NULL;
}

static bool read_shape(struct json_scan *scan, struct entry *entry)
{
    if (!scan_word(scan, "["))
        return false;
    entry->item.shape = *scan;
    entry->elements = 1;
    if (scan_word(scan, "]"))
        return true;
    bool overflows = false;
    do {
        uint64_t extent = 0;
        if (!scan_count(scan, &extent))
            return false;
        overflows |= __builtin_mul_overflow(entry->elements, extent, &entry->elements);
    } while (scan_word(scan, ","));
    if (overflows)
        entry->elements = UINT64_MAX;
    return scan_word(scan, "]");
}

static bool read_offsets(struct json_scan *scan, struct entry *entry)
{
    return scan_word(scan, "[") && scan_count(scan, &entry->item.begin) && scan_word(scan, ",") &&
           scan_count(scan, &entry->item.end) && scan_word(scan, "]");
}

static const struct field {
    const char *name, *complaint;
    bool (*read)(struct json_scan *scan, struct entry *entry);
} fields[] = {
    {.name = "dtype", .read = read_type, .complaint = "the dtype is none of safetensors'"},
    {.name = "shape", .read = read_shape, .complaint = "the shape is not a list of counts"},
    {.name = "data_offsets", .read = read_offsets, .complaint = "data_offsets is not two counts"},
};

static const char not_json[] = "invalid JSON";

/* This and the next two return their complaint, or NULL. */
static const char *read_named_fields(struct json_scan *scan, struct entry *entry)
{
    bool seen[COUNT_OF(fields)] = {false};
    size_t seen_count = 0;
    do {
        char name[16];
        if (!scan_string(scan, name, sizeof name) || !scan_word(scan, ":"))
            return "a field is expected";
        size_t k = 0;
        while (k < COUNT_OF(fields) && strcmp(name, fields[k].name) != 0)
            k++;
        if (k == COUNT_OF(fields)) {
            if (!scan_value(scan, MAX_FIELD_DEPTH))
                return not_json;
            continue;
        }
        if (seen[k])
            return "a field is given twice";
        if (!fields[k].read(scan, entry))
            return fields[k].complaint;
        seen[k] = true;
        seen_count++;
    } while (scan_word(scan, ","));
    if (!scan_word(scan, "}"))
        return not_json;
    return seen_count == COUNT_OF(fields) ? NULL : "dtype, shape or data_offsets is missing";
}

/* The library also takes the fields' values as a list. */
static const char *read_entry(struct json_scan *scan, struct entry *entry)
{
    if (scan_word(scan, "{"))
        return read_named_fields(scan, entry);
    for (size_t k = 0; k < COUNT_OF(fields); k++)
        if (!scan_word(scan, k == 0 ? "[" : ",") || !fields[k].read(scan, entry))
            return "an entry must have dtype, shape and data_offsets";
    return scan_word(scan, "]") ? NULL : not_json;
}

static const char *read_metadata(struct json_scan *scan)
{
    static const char complaint[] = "__metadata__ must be an object of strings";
    if (scan_word(scan, "null"))
        return NULL;
    if (!scan_word(scan, "{"))
        return complaint;
    if (scan_word(scan, "}"))
        return NULL;
    do {
        if (!scan_string(scan, NULL, 0) || !scan_word(scan, ":") || !scan_string(scan, NULL, 0))
            return complaint;
    } while (scan_word(scan, ","));
    return scan_word(scan, "}") ? NULL : not_json;
}

struct parser {
    struct text header;
    struct json_scan scan;
    struct safetensors_list *list;
    size_t capacity;
    char *next_name;
};

static bool fail_here(const struct parser *parser, const char *complaint, struct error *error)
{
    return fail(error, STATUS_INVALID, "the safetensors header is damaged: %s, near byte %td",
                complaint, parser->scan.at - parser->header.data);
}

static bool add_item(struct parser *parser, const struct entry *entry, struct error *error)
{
    struct safetensors_list *list = parser->list;
    if (list->count == parser->capacity) {
        parser->capacity = 2 * parser->capacity + 64;
        struct safetensors_item *items = reallocarray(list->items, parser->capacity, sizeof *items);
        if (!items)
            return fail_memory(error);
        list->items = items;
    }
    struct safetensors_item *item = &list->items[list->count++];
    *item = entry->item;
    item->type = entry->type->name;
    if (__builtin_mul_overflow(entry->elements, entry->type->bits, &item->bits))
        item->bits = UINT64_MAX;
    return true;
}

static bool read_member(struct parser *parser, struct error *error)
{
    struct json_scan *scan = &parser->scan;
    char *name = parser->next_name;
    if (!scan_string(scan, name, (size_t)(scan->end - scan->at)) || !scan_word(scan, ":"))
        return fail_here(parser, not_json, error);
    if (strcmp(name, "__metadata__") == 0) {
        const char *start = scan->at;
        const char *complaint =
            parser->list->metadata.data ? "__metadata__ is given twice" : read_metadata(scan);
        parser->list->metadata = (struct text){start, (size_t)(scan->at - start)};
        return !complaint || fail_here(parser, complaint, error);
    }
    parser->next_name += strlen(name) + 1;
    struct entry entry = {.item.name = name};
    const char *complaint = read_entry(scan, &entry);
    if (!complaint)
        return add_item(parser, &entry, error);
    fail_here(parser, complaint, error);
    return error_add_tensor(error, name);
}

static bool read_members(struct parser *parser, struct error *error)
{
    struct json_scan *scan = &parser->scan;
    if (scan_word(scan, UTF8_BOM))
        return fail_header(error, "safetensors", "it starts with a byte order mark");
    if (!scan_word(scan, "{"))
        return fail_header(error, "safetensors", "it is not a JSON object");
    if (!scan_word(scan, "}")) {
        do {
            if (!read_member(parser, error))
                return false;
        } while (scan_word(scan, ","));
        if (!scan_word(scan, "}"))
            return fail_here(parser, not_json, error);
    }
    return scan_end(scan) || fail_here(parser, "only white space may follow the object", error);
}

/* Names lie in memory in the order of the header. */
static int compare_arrival(const struct safetensors_item *a, const struct safetensors_item *b)
{
    return (a->name > b->name) - (a->name < b->name);
}

static int compare_names(const void *left, const void *right)
{
    const struct safetensors_item *a = left, *b = right;
    const int order = strcmp(a->name, b->name);
    return order != 0 ? order : compare_arrival(a, b);
}

static int compare_places(const void *left, const void *right)
{
    const struct safetensors_item *a = left, *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return compare_arrival(a, b);
}

/* Of the entries with one name, the library keeps the last. */
static void drop_repeats(struct safetensors_list *list)
{
    size_t kept = 0;
    qsort(list->items, list->count, sizeof *list->items, compare_names);
    for (size_t k = 0; k < list->count; k++)
        if (k + 1 == list->count || strcmp(list->items[k].name, list->items[k + 1].name) != 0)
            list->items[kept++] = list->items[k];
    list->count = kept;
}

static bool check_tiling(struct safetensors_list *list, struct error *error)
{
    qsort(list->items, list->count, sizeof *list->items, compare_places);
    for (size_t k = 0; k < list->count; k++) {
        const struct safetensors_item *item = &list->items[k];
        if (item->end < item->begin || item->bits % 8 != 0 ||
            item->bits / 8 != item->end - item->begin) {
            fail_header(error, "safetensors", "the dtype, shape and data_offsets do not agree");
            return error_add_tensor(error, item->name);
        }
        if (item->begin != list->data_bytes)
            return fail_header(error, "safetensors", "the tensors overlap, or leave a gap");
        list->data_bytes = item->end;
    }
    if (list->data_bytes > INT64_MAX)
        return fail_header(error, "safetensors", "no file is as large as its tensors");
    return true;
}

bool safetensors_list(struct text header, struct safetensors_list *list, struct error *error)
{
    const struct text json = {header.data + LENGTH_BYTES, header.length - LENGTH_BYTES};
    *list = (struct safetensors_list){.names = malloc(header.length)};
    struct parser parser = {.header = header,
                            .scan = {.at = json.data, .end = json.data + json.length},
                            .list = list,
                            .next_name = list->names};
    if (!list->names)
        return fail_memory(error);
    if (!text_is_utf8(json))
        return fail_header(error, "safetensors", "it is not UTF-8");
    if (!read_members(&parser, error))
        return false;
    if (list->count == 0)
        return true;
    drop_repeats(list);
    return check_tiling(list, error);
}

void safetensors_list_free(struct safetensors_list *list)
{
    free(list->items);
    free(list->names);
    *list = (struct safetensors_list){0};
}

/* With the shape as the header has it. */
static struct stored_tensor as_written(const struct safetensors_item *item)
{
    struct stored_tensor tensor = {.name = item->name, .dtype = safetensors_dtype(item->type)};
    snprintf(tensor.type, sizeof tensor.type, "%s", item->type);
    struct json_scan scan = item->shape;
    for (uint64_t extent = 0; scan_count(&scan, &extent); scan_word(&scan, ","))
        stored_add_axis(&tensor, extent);
    return tensor;
}

struct stored_tensor safetensors_tensor(const struct safetensors_item *item)
{
    struct stored_tensor tensor = as_written(item);
    if (tensor.dtype && tensor.dtype->is_pair &&
        !safetensors_count_pairs(tensor.rank, tensor.shape))
        tensor.dtype = NULL;
    return tensor;
}

static bool add_json(json_t *object, const struct safetensors_item *item, struct error *error)
{
    const struct stored_tensor tensor = as_written(item);
    if (strstr(item->name, ENCODED_NUL))
        return fail(error, STATUS_INVALID, "no tensor can be made with a NUL in its name");
    if (tensor.rank > MAX_RANK)
        return fail(error, STATUS_INVALID, "it has %d axes, and at most %d can be made",
                    tensor.rank, MAX_RANK);
    json_t *shape = json_array();
    for (int axis = 0; axis < tensor.rank; axis++) {
        const uint64_t extent = tensor.shape[axis];
        shape = json_with(shape, extent <= INT64_MAX ? json_integer((json_int_t)extent)
                                                     : json_string(integer_digits(extent).text));
    }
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
