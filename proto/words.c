/* Dtypes and devices by name. */
#include "proto/values.h"

bool fail_word(struct error *error, const char *key, struct text word)
{
    return fail_key(error, key, QUOTED " is unknown; use one of ", QUOTE(word));
}

bool parse_dtype(struct text text, const struct dtype **dtype, struct error *error)
{
    static const char *const prefixes[] = {"torch.", "np.", "numpy.", "jnp.", "tf."};
    struct text word = text = text_trim(text);
    for (size_t k = 0; k < COUNT_OF(prefixes) && word.length == text.length; k++)
        text_take_prefix(&word, prefixes[k]);
    for (*dtype = dtypes; *dtype < dtypes + DTYPE_COUNT; ++*dtype)
        if (text_names(word, (*dtype)->name, (*dtype)->aliases))
            return true;
    *dtype = NULL;
    if (text_names(word, "float", "int uint complex long i8 u8 f8 fp8 float8"))
        fail_key(error, "dtype",
                 QUOTED " means different types in different libraries; use one of ", QUOTE(text));
    else
        fail_word(error, "dtype", text);
    for (size_t k = 0; k < DTYPE_COUNT; k++)
        error_list(error, dtypes[k].name);
    return false;
}

bool parse_device(struct text text, struct device_choice *device, struct error *error)
{
    struct text word = text = text_trim(text);
    int128 ordinal = -1;
    *device = (struct device_choice){text_is(word, "cpu") ? DEVICE_CPU : DEVICE_AUTO, 0};
    if (text_names(word, "auto", "cpu"))
        return true;
    if (text_is(word, "cuda") || (text_take_prefix(&word, "cuda:") &&
                                  parse_whole(word, "device", 0, INT32_MAX, &ordinal, error))) {
        *device = (struct device_choice){DEVICE_CUDA, (int)ordinal};
        return true;
    }
    fail_word(error, "device", text);
    error_list(error, "auto, cpu, cuda, cuda:N");
    return false;
}
