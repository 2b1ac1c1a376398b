/* A tensor as a file's header describes it. The file may come from anywhere. */
#pragma once

#include "kernels/core/spec.h"

#define MAX_STORED_HEADER_BYTES 100000000 /* the safetensors library reads no more */

struct stored_tensor {
    const char *name;          /* NULL in npy */
    char type[24];             /* as the file has it */
    const struct dtype *dtype; /* NULL if `type` is none of ours, or might be several */
    int rank;                  /* may pass MAX_RANK, and then `shape` has only the first axes */
    uint64_t shape[MAX_RANK];
    bool column_major, big_endian;
};

void stored_add_axis(struct stored_tensor *tensor, uint64_t extent);

/* Says that a header of the named format is damaged. Returns false. */
bool fail_header(struct error *error, const char *format, const char *cause);
/* Checks the length that a header gives for its own text. */
bool check_text_length(uint64_t length, const char *format, struct error *error);
