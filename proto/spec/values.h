/* The values of keys, as text. Each parser takes the spellings that docs/tensors.md lists, ignores
 * the spaces around them, and names `key` in its errors. */
#pragma once

#include "proto/spec/nearest.h"

/* number.c: numbers, read as float64 and, if they are integers, also exactly. */
#define MAX_NUMBER_LENGTH 1200 /* more than any float64 written out in full */
bool parse_number(struct text text, const char *key, struct number *number, struct error *error);
bool parse_integer(struct text text, const char *key, int128 min, int128 max, int128 *value,
                   struct error *error);
/* number_integer, for callers that are not between default_env_enter and default_env_leave. */
bool require_integer(const struct number *number, const char *key, int128 min, int128 max,
                     int128 *value, struct error *error);

/* axes.c: shapes and slices. parse_extents appends to shape[*rank...]. */
bool parse_extents(struct text text, const char *key, uint64_t shape[MAX_RANK], int *rank,
                   struct error *error);
bool parse_slices(struct text text, struct spec *spec, struct error *error);
/* Trimmed, and without the ( ) or [ ] around it. */
struct text without_brackets(struct text text);

/* words.c: dtypes and devices. */
bool parse_dtype(struct text text, const struct dtype **dtype, struct error *error);
bool parse_device(struct text text, struct device_choice *device, struct error *error);
/* What follows "cuda:", which is an ordinal or a UUID. */
bool parse_gpu(struct text word, struct device_choice *device);
/* Like text_names, but spaces, '-' and '_' do not count, nor a brand before the model. */
bool names_gpu_model(struct text text, const char *name, const char *aliases);
/* For a word that is none of the names added to `nearest`. */
bool fail_word(struct error *error, const char *key, const struct nearest *nearest);

/* parameters.c: the value of any parameter. */
bool parse_parameter(struct text text, enum param param, struct spec *spec, struct error *error);
/* In its canonical spelling, which needs no escaping in a URL. */
void write_parameter(FILE *out, const struct spec *spec, enum param param);
