/* Inside a dataset: its fields, which come from the tensors of its manifest. */
#pragma once

#include "proto/folders/dataset/dataset.h"
#include "proto/formats/format.h"

struct field {
    char name[MAX_FIELD_NAME_BYTES + 1];
    struct plan plan; /* of all samples: [samples, ...shape] */
    struct sample_form form;
    struct hash128 identity;
    bool needs_device; /* it names one, or its bytes depend on it */
};

struct dataset {
    struct folder folder;
    const struct file_format *format;
    uint64_t samples, per_file;
    struct field **fields;     /* by name */
    struct field **file_order; /* the same, in the order of their data in a file */
    size_t field_count, ragged_count;
    bool needs_device; /* some field does */
    /* For each file of a run with per_file samples, and of the last run: */
    const struct file_layout **full_layouts, **last_layouts;
};

/* The dataset has its format and its count of samples already. */
bool dataset_read_fields(struct dataset *dataset, struct resolver *resolver, struct error *error);
/* form.c: sets a field's form from its members "encode", "bytes" and "min_length", but for the
 * sizes, which need a plan. For a JPEG, the request becomes that of a scan's random bytes. */
bool read_form(struct dataset *dataset, json_t *keys, key_set own_keys, struct request *request,
               struct sample_form *form, struct error *error);
/* Makes a field's identity depend on what read_form found. */
void identify_form(const struct sample_form *form, struct hash128 *identity);
/* Refuses 2^63 bytes or more in all files together. */
bool dataset_check_size(uint128 bytes, struct error *error);
/* Puts the field's name before the error. Returns false. */
bool error_add_field(struct error *error, const struct field *field);
