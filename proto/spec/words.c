#include "proto/spec/values.h"

bool fail_word(struct error *error, const char *key, const struct nearest *nearest)
{
    fail_key(error, key, QUOTED " is unknown", QUOTE(text_trim(nearest->word)));
    return error_suggest(error, nearest, "use one of");
}

bool parse_dtype(struct text text, const struct dtype **dtype, struct error *error)
{
    static const char *const prefixes[] = {"torch.", "np.", "numpy.", "jnp.", "tf."};
    text = text_trim(text);
    struct text word = text;
    for (size_t k = 0; k < COUNT_OF(prefixes) && word.length == text.length; k++)
        text_take_prefix(&word, prefixes[k]);
    for (*dtype = dtypes; *dtype < dtypes + DTYPE_COUNT; ++*dtype)
        if (text_names(word, (*dtype)->name, (*dtype)->aliases))
            return true;
    *dtype = NULL;
    if (text_names(word, "float4_e2m1fn", "float4 fp4 f4 e2m1 e2m1fn"))
        return fail_key(error, "dtype",
                        QUOTED " is made two to a byte: use float4_e2m1fn_x2, whose shape counts "
                               "bytes, or quant=mxfp4 or nvfp4",
                        QUOTE(text));
    struct nearest nearest = {.word = word};
    for (size_t k = 0; k < DTYPE_COUNT; k++)
        nearest_add(&nearest, dtypes[k].name, dtypes[k].aliases);
    if (text_names(word, "float", "int uint complex long i8 u8 f8 fp8 float8"))
        return fail_key(error, "dtype",
                        QUOTED " means different types in different libraries; use one of %s",
                        QUOTE(text), nearest.names);
    nearest.word = text;
    return fail_word(error, "dtype", &nearest);
}

/* "GPU-" or "MIG-", then 32 hex digits with dashes anywhere between the bytes. */
static bool parse_uuid(struct text text, struct device_choice *device)
{
    if (!text_take_prefix(&text, "GPU-") && !text_take_prefix(&text, "MIG-"))
        return false;
    for (size_t k = 0; k < UUID_BYTES; k++) {
        text_take_prefix(&text, "-");
        if (text.length < 2 || hex_byte(text.data) < 0)
            return false;
        device->uuid[k] = (uint8_t)hex_byte(text.data);
        text = (struct text){text.data + 2, text.length - 2};
    }
    device->has_uuid = true;
    return text.length == 0;
}

bool parse_gpu(struct text word, struct device_choice *device)
{
    struct error ignored;
    int128 ordinal = 0;
    if (parse_uuid(word, device))
        return true;
    if (!parse_integer(word, "device", 0, INT32_MAX, &ordinal, &ignored))
        return false;
    device->ordinal = (int)ordinal;
    return true;
}

bool parse_device(struct text text, struct device_choice *device, struct error *error)
{
    text = text_trim(text);
    struct text word = text;
    *device = (struct device_choice){.kind = DEVICE_CUDA, .ordinal = ANY_GPU};
    if (text_is(word, "auto"))
        device->kind = DEVICE_AUTO;
    if (text_is(word, "cpu"))
        device->kind = DEVICE_CPU;
    if (device->kind != DEVICE_CUDA || text_is(word, "cuda"))
        return true;
    if (parse_uuid(word, device))
        return true;
    if (text_take_prefix(&word, "cuda:") && parse_gpu(word, device))
        return true;
    return fail_key(error, "device",
                    QUOTED " is unknown; use one of auto, cpu, cuda, cuda:N, or a GPU's whole UUID "
                           "(GPU-...)",
                    QUOTE(text));
}

static void skip_separators(struct text *text)
{
    while (text_take_prefix(text, " ") || text_take_prefix(text, "-") ||
           text_take_prefix(text, "_"))
        continue;
}

static bool spells_model(struct text text, struct text model)
{
    for (size_t at = 0; at < model.length; at++) {
        const char letter[] = {model.data[at], '\0'};
        skip_separators(&text);
        if (letter[0] != '-' && !text_take_prefix(&text, letter))
            return false;
    }
    return text.length == 0;
}

bool names_gpu_model(struct text text, const char *name, const char *aliases)
{
    static const char *const brands[] = {"NVIDIA", "GeForce", "Tesla"};
    for (size_t k = 0; k < COUNT_OF(brands); k++)
        if (text_take_prefix(&text, brands[k]))
            skip_separators(&text);
    struct text rest = text_of(aliases), alias;
    while (text_split(&rest, " ", &alias))
        if (alias.length > 0 && spells_model(text, alias))
            return true;
    return spells_model(text, text_of(name));
}
