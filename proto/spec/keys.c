#include "proto/spec/keys.h"

#include "kernels/base/default_env.h"
#include "kernels/core/generator.h"
#include "kernels/generators/torch_cuda/models.h"
#include "proto/spec/request.h"
#include "proto/spec/values.h"
#include "proto/spec/xxh3.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_one_extent(struct text value)
{
    return text_trim(value).length > 0 && !text_has(value, ",xX[(");
}

static bool set_shape(struct request *request, struct text value, struct error *error)
{
    request->spec.has_shape = true;
    request->shape_continues = is_one_extent(value);
    return parse_extents(value, "shape", request->spec.shape, &request->spec.rank, error);
}

static bool set_dtype(struct request *request, struct text value, struct error *error)
{
    return parse_dtype(value, &request->spec.dtype, error);
}

static bool set_dist(struct request *request, struct text value, struct error *error)
{
    request->randint = text_is(value, "randint");
    if (request->randint)
        value = text_of(dists[DIST_UNIFORM].name);
    for (request->spec.dist = 0; request->spec.dist < DIST_COUNT; request->spec.dist++)
        if (text_names(value, dists[request->spec.dist].name, dists[request->spec.dist].aliases))
            return true;
    struct nearest nearest = {.word = value};
    for (size_t k = 0; k < DIST_COUNT; k++)
        nearest_add(&nearest, dists[k].name, dists[k].aliases);
    return fail_word(error, "dist", &nearest);
}

static bool parse_word64(struct text value, const char *key, uint64_t *word, struct error *error)
{
    int128 integer = 0;
    bool ok = parse_integer(value, key, INT64_MIN, UINT64_MAX, &integer, error);
    *word = (uint64_t)integer;
    return ok;
}

static bool set_seed(struct request *request, struct text value, struct error *error)
{
    request->spec.has_seed = true;
    request->random_seed = text_is(value, "random");
    return request->random_seed || parse_word64(value, "seed", &request->spec.seed, error);
}

static bool set_stream(struct request *request, struct text value, struct error *error)
{
    request->spec.has_stream = true;
    return parse_word64(value, "stream", &request->spec.stream, error);
}

static bool set_name(struct request *request, struct text value, struct error *error)
{
    if (value.length == 0 || value.length > MAX_NAME_BYTES)
        return fail_key(error, "name", "must have 1 to %d bytes", MAX_NAME_BYTES);
    if (!text_is_utf8(value))
        return fail_key(error, "name", "must be UTF-8");
    memcpy(request->name, value.data, value.length);
    request->name[value.length] = '\0';
    return true;
}

static bool set_seed_bytes(struct request *request, struct text value, struct error *error)
{
    text_take_prefix(&value, "0x");
    const size_t count = value.length / 2;
    bool valid = count >= 16 && value.length % 2 == 0;
    for (size_t at = 0; at < value.length; at++)
        valid &= hex_digit(value.data[at]) >= 0;
    if (!valid)
        return fail_key(error, "seed_bytes", "must be 16 or more bytes, as two hex digits each");
    uint8_t *bytes = malloc(count);
    if (!bytes)
        return fail_memory(error);
    for (size_t at = 0; at < count; at++)
        bytes[at] = (uint8_t)hex_byte(value.data + 2 * at);
    uint64_t words[2];
    memcpy(words, bytes, sizeof words);
    /* Exactly 16 bytes are the seed and the stream themselves. More are hashed down to 16. */
    struct hash128 halves = {.low = words[0], .high = words[1]};
    if (count > sizeof words)
        halves = xxh3_128(bytes, count);
    free(bytes);
    request->seed_bytes.first = words[0];
    request->seed_bytes.seed = halves.low;
    request->seed_bytes.stream = halves.high;
    return true;
}

static bool set_generator(struct request *request, struct text value, struct error *error)
{
    for (size_t k = 0; (request->spec.generator = generators[k]); k++)
        if (text_is(value, generators[k]->name))
            return true;
    struct nearest nearest = {.word = value};
    for (size_t k = 0; generators[k]; k++)
        nearest_add(&nearest, generators[k]->name, NULL);
    return fail_word(error, "generator", &nearest);
}

static bool set_slice(struct request *request, struct text value, struct error *error)
{
    return parse_slices(value, &request->spec, error);
}

static bool set_order(struct request *request, struct text value, struct error *error)
{
    request->spec.column_major = text_is(value, "F");
    if (request->spec.column_major || text_is(value, "C"))
        return true;
    return fail_key(error, "order", QUOTED " is unknown; use one of C, F", QUOTE(value));
}

static bool set_format(struct request *request, struct text value, struct error *error)
{
    for (enum format format = 0; format < FORMAT_COUNT; format++) {
        request->format = format;
        if (text_is(value, formats[format].name))
            return true;
    }
    struct nearest nearest = {.word = value};
    for (size_t k = 0; k < FORMAT_COUNT; k++)
        nearest_add(&nearest, formats[k].name, NULL);
    return fail_word(error, "format", &nearest);
}

static bool set_device(struct request *request, struct text value, struct error *error)
{
    return parse_device(value, &request->spec.device, error);
}

static bool set_gpu(struct request *request, struct text value, struct error *error)
{
    for (request->spec.gpu = gpu_models; request->spec.gpu->name; request->spec.gpu++)
        if (names_gpu_model(value, request->spec.gpu->name, request->spec.gpu->aliases))
            return true;
    fail_key(error, "gpu", QUOTED " is unknown; give sm_count and threads_per_sm, or one of ",
             QUOTE(value));
    for (const struct gpu_model *model = gpu_models; model->name; model++)
        error_list(error, model->name);
    return false;
}

/* The keys other than the parameters, whose table is in kernels/core/spec.c. */
static const struct {
    struct key_info info;
    bool (*set)(struct request *request, struct text value, struct error *error);
} keys[KEY_FIRST_PARAM] = {
    [KEY_SHAPE] = {.info = {.name = "shape",
                            .aliases = "",
                            .help = "extents, as 3,4 or 3x4; empty for a scalar"},
                   .set = set_shape},
    [KEY_DTYPE] = {.info = {.name = "dtype",
                            .aliases = "",
                            .help = "element type (by dist: mostly float32)"},
                   .set = set_dtype},
    [KEY_DIST] = {.info = {.name = "dist",
                           .aliases = "distribution",
                           .help = "distribution (uniform)"},
                  .set = set_dist},
    [KEY_SEED] = {.info = {.name = "seed", .aliases = "", .help = "64 bits, or random (0)"},
                  .set = set_seed},
    [KEY_STREAM] = {.info = {.name = "stream",
                             .aliases = "",
                             .help = "64 bits that select an independent tensor (0)"},
                    .set = set_stream},
    [KEY_NAME] = {.info = {.name = "name",
                           .aliases = "",
                           .help = "the tensor's name; its hash is the default stream"},
                  .set = set_name},
    [KEY_SEED_BYTES] = {.info = {.name = "seed_bytes",
                                 .aliases = "",
                                 .help = "16 or more bytes in hex, for seed and stream"},
                        .set = set_seed_bytes},
    [KEY_GENERATOR] = {.info = {.name = "generator",
                                .aliases = "",
                                .help = "whose numbers to make (philox)"},
                       .set = set_generator},
    [KEY_SLICE] = {.info = {.name = "slice",
                            .aliases = "",
                            .help = "the part to make, as in NumPy: 0:128,::2"},
                   .set = set_slice},
    [KEY_ORDER] = {.info = {.name = "order",
                            .aliases = "",
                            .help = "C for row-major, F for column-major (C)"},
                   .set = set_order},
    [KEY_FORMAT] = {.info = {.name = "format",
                             .aliases = "",
                             .help = "raw, npy, safetensors, json or protobuf (raw)"},
                    .set = set_format},
    [KEY_DEVICE] = {.info = {.name = "device",
                             .aliases = "",
                             .help = "auto, cpu, cuda, cuda:N or GPU-UUID (auto)"},
                    .set = set_device},
    [KEY_GPU] = {.info = {.name = "gpu",
                          .aliases = "",
                          .help = "torch-cuda: the GPU to imitate, such as a100 or h100"},
                 .set = set_gpu},
};

const struct key_info *key_info(enum key key)
{
    return key < KEY_FIRST_PARAM ? &keys[key].info : &params[key - KEY_FIRST_PARAM].key;
}

enum param_syntax key_syntax(enum key key)
{
    if (key >= KEY_FIRST_PARAM)
        return params[key - KEY_FIRST_PARAM].syntax;
    if (key == KEY_SHAPE || key == KEY_SLICE)
        return SYNTAX_LIST;
    return key == KEY_SEED || key == KEY_STREAM ? SYNTAX_NUMBER : SYNTAX_WORD;
}

bool fail_unknown_key(struct text name, const char *const *extras, struct error *error)
{
    name = text_trim(name);
    if (name.length == 0)
        return fail(error, STATUS_INVALID, "a value has no key; write key=value");
    if (text_is(name, "scale"))
        return fail_key(error, "scale",
                        "means different things in different libraries; use stddev "
                        "for a normal, rate for an exponential, or int_scale");
    struct nearest nearest = {.word = name};
    for (; extras && *extras; extras++)
        nearest_add(&nearest, *extras, NULL);
    for (enum key key = 0; key < KEY_COUNT; key++)
        nearest_add(&nearest, key_info(key)->name, key_info(key)->aliases);
    char field[sizeof error->field];
    snprintf(field, sizeof field, "%.*s", QUOTE(name));
    fail_key(error, field, "is not a key");
    return error_suggest(error, &nearest, "the keys are");
}

bool key_find(struct text name, enum key *key, struct error *error)
{
    name = text_trim(name);
    for (*key = 0; *key < KEY_COUNT; ++*key)
        if (text_names(name, key_info(*key)->name, key_info(*key)->aliases))
            return true;
    return fail_unknown_key(name, NULL, error);
}

bool request_set(struct request *request, enum key key, struct text value, struct error *error)
{
    const char *name = key_info(key)->name;
    bool continues = key == KEY_SHAPE && request->shape_continues && is_one_extent(value);
    if (request_has(request, key) && !continues) {
        const bool is_list = key >= KEY_FIRST_PARAM && key_syntax(key) == SYNTAX_LIST;
        return fail_key(error, name, "is given twice%s",
                        is_list ? "; give the whole list once, as in 1,2,7" : "");
    }
    request->given |= KEY_BIT(key);
    const struct host_modes host = default_env_enter();
    bool ok = false;
    if (key >= KEY_FIRST_PARAM)
        ok = parse_parameter(value, (enum param)(key - KEY_FIRST_PARAM), &request->spec, error);
    else if (key == KEY_NAME) /* spaces are part of a name */
        ok = keys[key].set(request, value, error);
    else
        ok = keys[key].set(request, text_trim(value), error);
    default_env_leave(&host);
    return ok;
}

bool request_set_real(struct request *request, enum key key, double value, struct error *error)
{
    const struct number rounded = {.form = NUMBER_ROUNDED, .real = value};
    const bool exact = fabs(value) < 0x1p53 || !isfinite(value);
    int128 unused = 0;
    if (!exact && key < KEY_FIRST_PARAM) /* these keys take integers; this call refuses */
        return require_integer(&rounded, key_info(key)->name, 0, 0, &unused, error);
    const struct digits digits = real_digits(value);
    if (!request_set(request, key, text_of(digits.text), error))
        return false;
    if (!exact && key_syntax(key) == SYNTAX_NUMBER)
        request->spec.params[key - KEY_FIRST_PARAM] = rounded;
    return true;
}
