#include "proto/manifest/rules.h"

#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/safetensors.h"
#include "proto/manifest/sections.h"
#include "proto/wire/json.h"

/* The bytes of all globs x those of all names, which bounds the steps of matching. */
#define MAX_MATCH_STEPS ((uint64_t)1 << 37)

/* The members that a tensor or a rule may have beside the keys of a spec. */
static const char *const tensor_extras[] = {"data_offsets", "source", "stored",     "transposed",
                                            "encode",       "bytes",  "min_length", NULL};
static const char *const rule_extras[] = {"match", "match_dtype", NULL};
static const char *const no_extras[] = {NULL};

static bool set_stored_dtype(struct request *request, const json_t *value, struct error *error)
{
    const struct dtype *dtype = safetensors_dtype(json_string_value(value));
    if (dtype)
        return request_set(request, KEY_DTYPE, text_of(dtype->name), error);
    fail_key(error, "dtype", "beside data_offsets it must be one of ");
    for (dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype->safetensors)
            error_list(error, dtype->safetensors);
    return false;
}

static bool is_among(const char *name, const char *const *words)
{
    const struct text trimmed = text_trim(text_of(name));
    while (*words && !text_is(trimmed, *words))
        words++;
    return *words != NULL;
}

static bool find_key(const char *name, const char *const *extras, enum key *key,
                     struct error *error)
{
    if (key_find(text_of(name), key, error))
        return true;
    if (is_among(name, tensor_extras))
        return fail_key(error, name, "is only for a tensor's own keys");
    if (is_among(name, rule_extras))
        return fail_key(error, name, "is only for a rule");
    return fail_unknown_key(text_of(name), extras, error);
}

/* An entry copied from a safetensors header spells its dtype as that format does. */
static bool is_header_entry(const json_t *keys)
{
    return json_is_array(json_object_get(keys, "data_offsets"));
}

static bool decode_keys(struct request *request, json_t *keys, const char *const *extras,
                        struct error *error)
{
    const bool from_header = is_header_entry(keys);
    const char *name = NULL;
    json_t *value = NULL;
    size_t count = 0;
    json_object_foreach (keys, name, value) {
        enum key key = 0;
        if (++count % 64 == 0 && !job_poll(error)) /* null keys can repeat without end */
            return false;
        if (is_among(name, extras))
            continue;
        if (!find_key(name, extras, &key, error))
            return false;
        bool ok = false;
        if (from_header && key == KEY_DTYPE)
            ok = set_stored_dtype(request, value, error);
        else
            ok = decode_json_value(request, key, value, error);
        if (!ok)
            return false;
    }
    struct spec *spec = &request->spec;
    if (from_header && spec->dtype && spec->dtype->is_pair &&
        !safetensors_count_pairs(spec->rank, spec->shape))
        return fail_key(error, "shape", "the last extent of an F4 tensor must be even");
    return true;
}

static key_set keys_with_role(enum param_role role)
{
    return (key_set)params_with_role(role) << KEY_FIRST_PARAM;
}

/* The keys that the request cannot inherit: those that it has, and those that they replace. */
static key_set outranked_by(const struct request *request)
{
    const key_set geometry = keys_with_role(ROLE_GEOMETRY);
    key_set keys = request->given;
    if (request_has(request, KEY_DIST))
        keys |= keys_with_role(ROLE_DISTRIBUTION) | keys_with_role(ROLE_OVERLAY);
    if (request_has(request, KEY_OF_PARAM(PARAM_QUANT)))
        keys |= keys_with_role(ROLE_QUANT);
    if (request_has(request, KEY_OF_PARAM(PARAM_SPECIALS)) &&
        !spec_has(&request->spec, PARAM_SPECIALS)) /* specials=none */
        keys |= KEY_BIT(KEY_OF_PARAM(PARAM_SPECIAL_RATE));
    if (request_has(request, KEY_SEED_BYTES))
        keys |= KEY_BIT(KEY_SEED);
    if (request_has(request, KEY_GPU))
        keys |= geometry;
    if (request->given & geometry)
        keys |= KEY_BIT(KEY_GPU);
    return keys;
}

static void copy_key(struct request *request, const struct request *parent, enum key key)
{
    struct spec *spec = &request->spec;
    const struct spec *from = &parent->spec;
    request->given |= KEY_BIT(key);
    if (key >= KEY_FIRST_PARAM) {
        spec->params[key - KEY_FIRST_PARAM] = from->params[key - KEY_FIRST_PARAM];
        if (key_syntax(key) == SYNTAX_LIST)
            spec->list = from->list;
        return;
    }
    switch (key) { /* with no default, so that the compiler asks for each new key */
    case KEY_SHAPE:
        spec->has_shape = true;
        spec->rank = from->rank;
        memcpy(spec->shape, from->shape, sizeof spec->shape);
        break;
    case KEY_DTYPE:
        spec->dtype = from->dtype;
        break;
    case KEY_DIST:
        spec->dist = from->dist;
        request->randint = parent->randint;
        break;
    case KEY_SEED:
        spec->has_seed = true;
        spec->seed = from->seed;
        break;
    case KEY_GENERATOR:
        spec->generator = from->generator;
        break;
    case KEY_SLICE:
        spec->slice_count = from->slice_count;
        memcpy(spec->slices, from->slices, sizeof spec->slices);
        break;
    case KEY_DEVICE:
        spec->device = from->device;
        break;
    case KEY_GPU:
        spec->gpu = from->gpu;
        break;
    case KEY_ORDER: /* these two have only one value in a manifest */
    case KEY_FORMAT:
    case KEY_STREAM: /* and rules and defaults cannot have these three */
    case KEY_NAME:
    case KEY_SEED_BYTES:
    case KEY_FIRST_PARAM:
    case KEY_COUNT:
        break;
    }
}

static void inherit(struct request *request, const struct request *parent)
{
    const key_set keys = parent->given & ~outranked_by(request);
    for (enum key key = 0; key < KEY_COUNT; key++)
        if (keys & KEY_BIT(key))
            copy_key(request, parent, key);
}

/* An object's member, or NULL if it is absent or null. Letter case and spaces do not count, as in a
 * spec, so several names may match. */
static json_t *member(json_t *object, const char *wanted, size_t *matches)
{
    const char *name = NULL;
    json_t *value = NULL, *found = NULL;
    *matches = 0;
    json_object_foreach (object, name, value) {
        if (text_is(text_trim(text_of(name)), wanted)) {
            found = json_is_null(value) ? NULL : value;
            ++*matches;
        }
    }
    return found;
}

static bool read_keys(const struct rules *rules, struct request *request, json_t *keys,
                      const char *const *extras, struct error *error)
{
    size_t matches = 0;
    *request = (struct request){0};
    if (!json_is_object(keys))
        return fail(error, STATUS_INVALID, "must be an object of keys, as in {\"shape\": [3, 4]}");
    if (rules->dataset && member(keys, "format", &matches))
        return fail_key(error, "format", "belongs in \"dataset\", and is the same for all fields");
    if (!decode_keys(request, keys, extras, error))
        return false;
    if (request_has(request, KEY_NAME))
        return fail_key(error, "name", "a tensor's name is its key in `tensors`");
    if (request_has(request, KEY_FORMAT) && request->format != FORMAT_SAFETENSORS)
        return fail_key(error, "format", "a checkpoint is always safetensors");
    if (request->spec.column_major && rules->dataset)
        return fail_key(error, "order", "a dataset's samples are always row-major");
    if (request->spec.column_major)
        return fail_key(error, "order", "safetensors is always row-major");
    return !request->random_seed ||
           fail_key(error, "seed",
                    "cannot be random, since a manifest must always give the same file");
}

static bool read_shared_keys(const struct rules *rules, struct request *request, json_t *keys,
                             const char *const *extras, struct error *error)
{
    if (!read_keys(rules, request, keys, extras, error))
        return false;
    if (request_has(request, KEY_STREAM) || request_has(request, KEY_SEED_BYTES))
        return fail_key(error, request_has(request, KEY_STREAM) ? "stream" : "seed_bytes",
                        "would make tensors equal; each gets its stream from its name");
    return true;
}

/* A member that is a string, or NULL if it is absent. */
static bool read_string(json_t *keys, const char *name, const char *example, const char **string,
                        struct error *error)
{
    size_t matches = 0;
    const json_t *value = member(keys, name, &matches);
    *string = json_string_value(value);
    if (matches > 1 || (value && !*string))
        return fail_key(error, name, "must be given once, as %s", example);
    return true;
}

static bool match_dtypes(const char *pattern, dtype_set *matched, struct error *error)
{
    struct glob_text glob;
    if (!glob_of_pattern(&glob, pattern, "match_dtype", error))
        return false;
    *matched = 0;
    for (size_t k = 0; k < DTYPE_COUNT; k++) {
        const struct glob_text name = glob_of_name(dtypes[k].name);
        bool matches = false;
        if (!glob_match(&glob, &name, &matches, error))
            return false;
        if (matches)
            *matched |= (dtype_set)1 << k;
    }
    if (*matched == 0)
        return fail_key(error, "match_dtype",
                        QUOTED " matches no dtype; it takes full names in lower case, such as "
                               "bfloat16 or int*. Without this rule the values stay as they are",
                        QUOTE(text_of(pattern)));
    return true;
}

static bool read_rule(const struct rules *rules, struct rule *rule, json_t *keys,
                      struct error *error)
{
    static const char name_example[] = "a glob such as \"*.bias\"";
    struct request request;
    const char *pattern = NULL;
    *rule = (struct rule){.keys = keys, .dtypes = EVERY_DTYPE};
    if (!read_shared_keys(rules, &request, keys, rule_extras, error) ||
        !read_string(keys, "match", name_example, &pattern, error) ||
        !read_string(keys, "match_dtype", "a glob such as \"int*\"", &rule->dtype_glob, error) ||
        !glob_of_pattern(&rule->glob, pattern ? pattern : "*", "match", error))
        return false;
    if (rule->dtype_glob)
        return match_dtypes(rule->dtype_glob, &rule->dtypes, error);
    return pattern ||
           fail_key(error, "match", "must be given once, as %s, unless the rule has match_dtype",
                    name_example);
}

static bool read_rules(struct rules *rules, json_t *list, struct error *error)
{
    if (list && !json_is_array(list))
        return fail_key(error, "rules", "must be a list, as in [{\"match\": \"*.bias\", ...}]");
    rules->list = arena_alloc(&rules->arena, json_array_size(list) * sizeof *rules->list, error);
    if (!rules->list)
        return false;
    rules->count = json_array_size(list);
    for (size_t k = 0; k < rules->count; k++) {
        if (!job_poll(error) || !read_rule(rules, &rules->list[k], json_array_get(list, k), error))
            return error_add_context(error, "rule %zu", k + 1);
        rules->glob_bytes += strlen(rules->list[k].glob.text);
    }
    return true;
}

enum section {
    SECTION_DATASET,
    SECTION_DEFAULTS,
    SECTION_DESCRIPTION, /* ignored */
    SECTION_INCLUDE,
    SECTION_METADATA,
    SECTION_RULES,
    SECTION_SHARD_SIZE,
    SECTION_TENSORS,
    SECTION_SCHEMA, /* ignored */
    SECTION_COUNT,
};

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_DATASET] = "dataset",         [SECTION_DEFAULTS] = "defaults",
    [SECTION_METADATA] = "metadata",       [SECTION_RULES] = "rules",
    [SECTION_SHARD_SIZE] = "shard_size",   [SECTION_TENSORS] = "tensors",
    [SECTION_DESCRIPTION] = "description", [SECTION_INCLUDE] = "include",
    [SECTION_SCHEMA] = "$schema",
};

static bool keep_metadata(struct rules *rules, json_t *metadata, struct error *error)
{
    char *text = read_metadata(metadata, error);
    if (!text || !arena_adopt(&rules->arena, text, strlen(text), error))
        return false;
    rules->metadata = text;
    return true;
}

bool rules_read(struct rules *rules, json_t *document, struct error *error)
{
    json_t *sections[SECTION_COUNT];
    *rules = (struct rules){0};
    if (!find_members(document, "a manifest", section_names, SECTION_COUNT, sections, error))
        return false;
    rules->tensors = sections[SECTION_TENSORS];
    rules->dataset = sections[SECTION_DATASET];
    rules->include = sections[SECTION_INCLUDE];
    rules->subfolders = rules->include ? read_include(rules->include, &rules->arena, error) : NULL;
    if (rules->include && !rules->subfolders)
        return false;
    if (sections[SECTION_SHARD_SIZE] &&
        !read_size(sections[SECTION_SHARD_SIZE], "shard_size", &rules->shard_bytes, error))
        return false;
    if (sections[SECTION_METADATA] && !keep_metadata(rules, sections[SECTION_METADATA], error))
        return false;
    if (sections[SECTION_DEFAULTS] &&
        !read_shared_keys(rules, &rules->defaults, sections[SECTION_DEFAULTS], no_extras, error))
        return error_add_context(error, "defaults");
    return read_rules(rules, sections[SECTION_RULES], error);
}

void rules_free(struct rules *rules)
{
    job_refund(rules->arena.held_bytes);
    arena_free(&rules->arena);
}

static bool count_match(struct rules *rules, const char *name, struct error *error)
{
    rules->names++;
    rules->name_bytes += strlen(name);
    if (rules->count * rules->names > MAX_RULE_MATCHES ||
        rules->glob_bytes > MAX_MATCH_STEPS / rules->name_bytes)
        return fail_key(
            error, "rules",
            "rules x tensors may be at most 2^28, and the bytes of all globs x those of "
            "all names at most 2^37; use fewer rules");
    return true;
}

static bool inherit_rule(struct rules *rules, struct rule *rule, struct request *request,
                         struct error *error)
{
    if (!rule->decoded) {
        rule->decoded = arena_alloc(&rules->arena, sizeof *rule->decoded, error);
        if (!rule->decoded ||
            !read_shared_keys(rules, rule->decoded, rule->keys, rule_extras, error))
            return false;
    }
    inherit(request, rule->decoded);
    return true;
}

/* The dtype that the tensor would have if there were no rules. */
static const struct dtype *unruled_dtype(const struct request *own, const struct request *defaults)
{
    if (own->spec.dtype)
        return own->spec.dtype;
    if (defaults->spec.dtype)
        return defaults->spec.dtype;
    const struct request *with_dist = request_has(own, KEY_DIST) ? own : defaults;
    const bool is_integer = with_dist->randint || dists[with_dist->spec.dist].counts;
    return &dtypes[is_integer ? DTYPE_INT64 : DTYPE_FLOAT32];
}

/* Sets *found to the first rule that matches, or to NULL. */
static bool find_rule(struct rules *rules, const char *name, const struct dtype *dtype,
                      struct rule **found, struct error *error)
{
    const struct glob_text text = glob_of_name(name);
    bool matches = false;
    for (size_t k = 0; k < rules->count; k++) {
        *found = &rules->list[k];
        if (!dtype_in(dtype, rules->list[k].dtypes))
            continue;
        if (!glob_match(&rules->list[k].glob, &text, &matches, error))
            return false;
        if (matches)
            return true;
    }
    *found = NULL;
    return true;
}

static bool take_source(struct request *request, json_t *keys, struct error *error)
{
    const char *source = NULL;
    if (!read_string(keys, "source", "a name such as \"w.weight\"", &source, error))
        return false;
    if (!source)
        return true;
    if (source[0] == '\0' || strlen(source) > MAX_NAME_BYTES)
        return fail_key(error, "source", "must have 1 to %d bytes", MAX_NAME_BYTES);
    if (request_has(request, KEY_STREAM) || request_has(request, KEY_SEED_BYTES))
        return fail_key(error, "source", "gives the stream, and so does %s; give only one",
                        request_has(request, KEY_STREAM) ? "stream" : "seed_bytes");
    snprintf(request->name, sizeof request->name, "%s", source);
    return true;
}

/* The members that say how a checkpoint holds a tensor, or a dataset a field. */
static bool check_storage(const struct rules *rules, json_t *keys, struct error *error)
{
    static const struct {
        const char *name;
        bool is_for_fields;
    } members[] = {
        {.name = "stored"},
        {.name = "transposed"},
        {.name = "encode", .is_for_fields = true},
        {.name = "bytes", .is_for_fields = true},
        {.name = "min_length", .is_for_fields = true},
    };
    for (size_t k = 0; k < COUNT_OF(members); k++) {
        const char *name = members[k].name;
        size_t matches = 0;
        const bool is_given = member(keys, name, &matches) != NULL;
        if (is_given && rules->dataset && !members[k].is_for_fields)
            return fail_key(error, name, "is for the tensors of a checkpoint, not for fields");
        if (is_given && !rules->dataset && members[k].is_for_fields)
            return fail_key(error, name, "is for the fields of a dataset, not for a checkpoint");
        if (matches > 1)
            return fail_key(error, name, "is given twice");
    }
    return true;
}

bool rules_request(struct rules *rules, const char *name, json_t *keys, struct request *request,
                   struct key_sources *sources, struct error *error)
{
    struct rule *rule = NULL;
    if (!read_keys(rules, request, keys, tensor_extras, error) ||
        !request_set(request, KEY_NAME, text_of(name), error) ||
        !take_source(request, keys, error) || !check_storage(rules, keys, error))
        return error_add_tensor(error, name);
    if (!count_match(rules, name, error) ||
        !find_rule(rules, name, unruled_dtype(request, &rules->defaults), &rule, error))
        return false;
    *sources = (struct key_sources){
        .own_keys = request->given, .rule = rule, .is_header_entry = is_header_entry(keys)};
    request->name_is_label = true;
    if (rule && !inherit_rule(rules, rule, request, error))
        return false;
    inherit(request, &rules->defaults);
    return true;
}

json_t *rules_member(json_t *keys, const char *name)
{
    size_t matches = 0;
    return member(keys, name, &matches);
}

bool rules_transposed(json_t *keys, bool *is_transposed, struct error *error)
{
    const json_t *value = rules_member(keys, "transposed");
    *is_transposed = json_is_true(value);
    return !value || json_is_boolean(value) ||
           fail_key(error, "transposed", "must be true or false");
}
