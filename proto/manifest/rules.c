#include "proto/manifest/rules.h"

#include "kernels/base/job.h"
#include "proto/formats/safetensors.h"
#include "proto/manifest/sections.h"
#include "proto/wire/json.h"
#include <stdlib.h>
#include <string.h>

/* The bytes of all globs x those of all names. Matching takes a step for each 64 of them. */
#define MAX_MATCH_WEIGHT ((uint64_t)1 << 37)

/* The members that a level may have beside the keys of a spec. */
#define TENSOR_EXTRAS "data_offsets source stored"
#define RULE_EXTRAS "match match_dtype"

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

static bool is_among(const char *name, const char *extras)
{
    const struct text trimmed = text_trim(text_of(name));
    return trimmed.length > 0 && text_names(trimmed, "", extras);
}

static bool find_key(const char *name, enum key *key, struct error *error)
{
    if (key_find(text_of(name), key, error))
        return true;
    if (is_among(name, "source stored"))
        return fail_key(error, name, "is only for a tensor's own keys");
    if (is_among(name, RULE_EXTRAS))
        return fail_key(error, name, "is only for a rule");
    return false;
}

/* An entry copied from a safetensors header spells its dtype as that format does. */
static bool is_header_entry(const json_t *level)
{
    return json_is_array(json_object_get(level, "data_offsets"));
}

static bool decode_level(struct request *request, json_t *level, const char *extras,
                         struct error *error)
{
    const bool from_header = is_header_entry(level);
    const char *name = NULL;
    json_t *value = NULL;
    size_t count = 0;
    json_object_foreach (level, name, value) {
        enum key key = 0;
        if (++count % 64 == 0 && !job_poll(error)) /* null keys can repeat without end */
            return false;
        if (is_among(name, extras))
            continue;
        if (!find_key(name, &key, error))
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

static uint64_t keys_with_role(enum param_role role)
{
    return params_with_role(role) << KEY_FIRST_PARAM;
}

/* The keys that a lower level cannot set any more: those given, and those that they stand for. */
static uint64_t outranked_by(const struct request *request)
{
    const uint64_t geometry = keys_with_role(ROLE_GEOMETRY);
    uint64_t keys = request->given;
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

static void copy_key(struct request *request, const struct request *lower, enum key key)
{
    struct spec *spec = &request->spec;
    const struct spec *from = &lower->spec;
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
        request->randint = lower->randint;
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

static void inherit(struct request *request, const struct request *lower)
{
    const uint64_t keys = lower->given & ~outranked_by(request);
    for (enum key key = 0; key < KEY_COUNT; key++)
        if (keys & KEY_BIT(key))
            copy_key(request, lower, key);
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

static bool check_level(const struct levels *levels, struct request *request, json_t *level,
                        const char *extras, struct error *error)
{
    size_t matches = 0;
    *request = (struct request){0};
    if (!json_is_object(level))
        return fail(error, STATUS_INVALID, "must be an object of keys, as in {\"shape\": [3, 4]}");
    if (levels->dataset && member(level, "format", &matches))
        return fail_key(error, "format", "belongs in \"dataset\", and is the same for all fields");
    if (!decode_level(request, level, extras, error))
        return false;
    if (request_has(request, KEY_NAME))
        return fail_key(error, "name", "a tensor's name is its key in `tensors`");
    if (request_has(request, KEY_FORMAT) && request->format != FORMAT_SAFETENSORS)
        return fail_key(error, "format", "a checkpoint is always safetensors");
    if (request->spec.column_major && levels->dataset)
        return fail_key(error, "order", "a dataset's samples are always row-major");
    if (request->spec.column_major)
        return fail_key(error, "order", "safetensors is always row-major");
    return !request->random_seed ||
           fail_key(error, "seed",
                    "cannot be random, since a manifest must always give the same file");
}

static bool check_shared_level(const struct levels *levels, struct request *request, json_t *level,
                               const char *extras, struct error *error)
{
    if (!check_level(levels, request, level, extras, error))
        return false;
    if (request_has(request, KEY_STREAM) || request_has(request, KEY_SEED_BYTES))
        return fail_key(error, request_has(request, KEY_STREAM) ? "stream" : "seed_bytes",
                        "would make tensors equal; each gets its stream from its name");
    return true;
}

static bool charge(struct levels *levels, size_t bytes, struct error *error)
{
    if (!job_charge(bytes, error))
        return false;
    levels->charged += bytes;
    return true;
}

/* Zeroed memory, charged until levels_free. */
static void *allocate(struct levels *levels, size_t bytes, struct error *error)
{
    if (!charge(levels, bytes, error))
        return NULL;
    void *memory = calloc(1, bytes);
    if (!memory)
        fail_memory(error);
    return memory;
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

static bool match_dtypes(const char *glob, dtype_set *matched, struct error *error)
{
    struct globs globs = {0};
    bool ok = globs_add(&globs, glob, error);
    *matched = 0;
    for (size_t k = 0; ok && k < DTYPE_COUNT; k++) {
        size_t first = NO_GLOB;
        ok = globs_match(&globs, dtypes[k].name, &first, error);
        if (first != NO_GLOB)
            *matched |= (dtype_set)1 << k;
    }
    globs_free(&globs);
    if (ok && *matched == 0)
        return fail_key(error, "match_dtype",
                        QUOTED " matches no dtype; it takes full names in lower case, such as "
                               "bfloat16 or int*. Without this rule the values stay as they are",
                        QUOTE(text_of(glob)));
    return ok;
}

static bool read_rule(const struct levels *levels, struct rule *rule, json_t *keys,
                      struct error *error)
{
    static const char name_example[] = "a glob such as \"*.bias\"";
    struct request request;
    *rule = (struct rule){.keys = keys, .dtypes = EVERY_DTYPE};
    if (!check_shared_level(levels, &request, keys, RULE_EXTRAS, error) ||
        !read_string(keys, "match", name_example, &rule->glob, error) ||
        !read_string(keys, "match_dtype", "a glob such as \"int*\"", &rule->dtype_glob, error))
        return false;
    if (rule->dtype_glob)
        return match_dtypes(rule->dtype_glob, &rule->dtypes, error);
    return rule->glob ||
           fail_key(error, "match", "must be given once, as %s, unless the rule has match_dtype",
                    name_example);
}

static bool read_rules(struct levels *levels, json_t *rules, struct error *error)
{
    if (rules && !json_is_array(rules))
        return fail_key(error, "rules", "must be a list, as in [{\"match\": \"*.bias\", ...}]");
    levels->rules = allocate(levels, (json_array_size(rules) + 1) * sizeof *levels->rules, error);
    if (!levels->rules)
        return false;
    levels->rule_count = json_array_size(rules);
    for (size_t k = 0; k < levels->rule_count; k++)
        if (!read_rule(levels, &levels->rules[k], json_array_get(rules, k), error) ||
            !globs_add(&levels->globs, levels->rules[k].glob ? levels->rules[k].glob : "*", error))
            return error_add_context(error, "rule %zu", k + 1);
    return true;
}

enum part {
    PART_DATASET,
    PART_DEFAULTS,
    PART_METADATA,
    PART_RULES,
    PART_SHARD_SIZE,
    PART_TENSORS,
    PART_COUNT,
};

static const char *const part_names[PART_COUNT] = {
    [PART_DATASET] = "dataset", [PART_DEFAULTS] = "defaults",     [PART_METADATA] = "metadata",
    [PART_RULES] = "rules",     [PART_SHARD_SIZE] = "shard_size", [PART_TENSORS] = "tensors",
};

static bool keep_metadata(struct levels *levels, json_t *metadata, struct error *error)
{
    levels->metadata = read_metadata(metadata, error);
    return levels->metadata && charge(levels, strlen(levels->metadata), error);
}

bool levels_read(struct levels *levels, json_t *document, struct error *error)
{
    json_t *parts[PART_COUNT];
    *levels = (struct levels){0};
    if (!find_parts(document, "a manifest", part_names, PART_COUNT, parts, error))
        return false;
    levels->tensors = parts[PART_TENSORS];
    levels->dataset = parts[PART_DATASET];
    if (parts[PART_SHARD_SIZE] &&
        !read_shard_size(parts[PART_SHARD_SIZE], &levels->shard_bytes, error))
        return false;
    if (parts[PART_METADATA] && !keep_metadata(levels, parts[PART_METADATA], error))
        return false;
    if (parts[PART_DEFAULTS] &&
        !check_shared_level(levels, &levels->defaults, parts[PART_DEFAULTS], "", error))
        return error_add_context(error, "defaults");
    return read_rules(levels, parts[PART_RULES], error);
}

void levels_free(struct levels *levels)
{
    for (size_t k = 0; k < levels->rule_count; k++)
        free(levels->rules[k].decoded);
    free(levels->rules);
    free(levels->metadata);
    globs_free(&levels->globs);
    job_refund(levels->charged);
}

static bool count_match(struct levels *levels, const char *name, struct error *error)
{
    levels->names++;
    levels->name_bytes += strlen(name);
    if (levels->rule_count * levels->names > MAX_RULE_MATCHES ||
        levels->globs.weight > MAX_MATCH_WEIGHT / levels->name_bytes)
        return fail_key(
            error, "rules",
            "rules x tensors may be at most 2^28, and the bytes of all globs x those of "
            "all names at most 2^37; use fewer rules");
    return true;
}

static bool inherit_rule(struct levels *levels, struct rule *rule, struct request *request,
                         struct error *error)
{
    if (!rule->decoded) {
        rule->decoded = allocate(levels, sizeof *rule->decoded, error);
        if (!rule->decoded ||
            !check_shared_level(levels, rule->decoded, rule->keys, RULE_EXTRAS, error))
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
    const bool is_whole = with_dist->randint || dists[with_dist->spec.dist].counts;
    return &dtypes[is_whole ? DTYPE_INT64 : DTYPE_FLOAT32];
}

struct candidate {
    const struct rule *rules;
    const struct dtype *dtype;
};

static bool rule_takes_dtype(const void *context, size_t number)
{
    const struct candidate *candidate = context;
    return dtype_in(candidate->dtype, candidate->rules[number].dtypes);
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

static bool check_stored_once(const struct levels *levels, json_t *keys, struct error *error)
{
    size_t matches = 0;
    if (member(keys, "stored", &matches) && levels->dataset)
        return fail_key(error, "stored", "is for the tensors of a checkpoint, not for fields");
    return matches <= 1 || fail_key(error, "stored", "is given twice");
}

bool levels_request(struct levels *levels, const char *name, json_t *keys, struct request *request,
                    struct key_sources *sources, struct error *error)
{
    size_t first = NO_GLOB;
    if (!check_level(levels, request, keys, TENSOR_EXTRAS, error) ||
        !request_set(request, KEY_NAME, text_of(name), error) ||
        !take_source(request, keys, error) || !check_stored_once(levels, keys, error))
        return error_add_tensor(error, name);
    const struct candidate candidate = {.rules = levels->rules,
                                        .dtype = unruled_dtype(request, &levels->defaults)};
    const struct glob_filter filter = {.passes = rule_takes_dtype, .context = &candidate};
    if (!count_match(levels, name, error) ||
        !globs_match_among(&levels->globs, name, filter, &first, error))
        return false;
    *sources =
        (struct key_sources){.own_keys = request->given, .is_header_entry = is_header_entry(keys)};
    request->name_is_label = true;
    if (first != NO_GLOB) {
        sources->rule = &levels->rules[first];
        if (!inherit_rule(levels, &levels->rules[first], request, error))
            return false;
    }
    inherit(request, &levels->defaults);
    return true;
}

json_t *levels_stored(json_t *keys)
{
    size_t matches = 0;
    return member(keys, "stored", &matches);
}
