/* Reads the headers of npy and safetensors files, which may come from any writer. A damaged header
 * is STATUS_INVALID. */
#pragma once

#include <jansson.h>

#include "kernels/base/arena.h"
#include "kernels/core/plan.h"
#include "proto/spec/format.h"
#include "proto/spec/text.h"

#define STORED_PREFIX_BYTES 12            /* enough to tell the format and the header's length */
#define MAX_STORED_HEADER_BYTES 100000000 /* the safetensors library reads no more */

/* A tensor as a header describes it. */
struct stored_tensor {
    const char *name;          /* NULL in npy */
    char type[24];             /* as the file spells it */
    const struct dtype *dtype; /* NULL if `type` is none of ours, or might be several */
    int rank;                  /* may pass MAX_RANK, and then `shape` has only the first axes */
    uint64_t shape[MAX_RANK];
    bool column_major, big_endian;
};

/* The format that a file's first bytes announce; else FORMAT_RAW. */
enum format stored_format(struct text prefix);
/* The length of the entire header, from the file's first STORED_PREFIX_BYTES. */
bool stored_header_length(enum format format, struct text prefix, size_t *length,
                          struct error *error);

/* npy */

bool npy_begins(struct text prefix);
bool npy_header_length(struct text prefix, size_t *length, struct error *error);
bool npy_read(struct text header, struct stored_tensor *tensor, struct error *error);

/* safetensors */

struct safetensors_item {
    const char *name; /* may hold ENCODED_NUL */
    const char *type; /* a dtype that the safetensors library knows */
    const uint64_t *shape;
    int rank;
    uint64_t begin, end; /* of its bytes, counted from the header's end */
};

/* The items are in the order of their data, which they tile. */
struct safetensors_list {
    struct safetensors_item *items;
    size_t count;
    uint64_t data_bytes;
    struct text metadata; /* the JSON of __metadata__; NULL data if there is none */
    struct arena arena;   /* holds the names and shapes */
};

bool safetensors_begins(struct text prefix);
bool safetensors_header_length(struct text prefix, size_t *length, struct error *error);
/* The header must outlive the list. Free the list even after a failure. */
bool safetensors_list(struct text header, struct safetensors_list *list, struct error *error);
void safetensors_list_free(struct safetensors_list *list);
struct stored_tensor safetensors_tensor(const struct safetensors_item *item);
/* The list as a manifest's `tensors`. Fails on a name or a rank that no manifest can have. */
json_t *safetensors_json(const struct safetensors_list *list, struct error *error);

/* For the readers */

/* Says that a header of the named format is damaged. Returns false. */
bool fail_header(struct error *error, const char *format, const char *cause);
/* Passes over white space, and then takes the token if it comes next. */
bool header_take(struct text *rest, const char *token);
/* Whether only white space is left. */
bool header_is_finished(struct text rest);
