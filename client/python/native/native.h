/* The steps of a call from Python, in order: read the keywords and the destination, plan a tensor
 * that fits, and fill or compare. A function with no `error` sets a Python exception if it fails.
 */
#pragma once

#include <Python.h>

#include "client/python/native/report.h"
#include "kernels/core/layout.h"
#include "kernels/engine/compare.h"

/* ---- keywords.c ---- */

/* Adds the keys of a dict to the request, except those that are None. Each value is read as the
 * text that `Client` would send. */
bool keywords_decode(PyObject *keywords, struct request *request);

/* ---- destination.c ---- */

struct shape {
    int rank;
    uint64_t extents[MAX_RANK];
};

/* The array that a fill writes to, or a comparison reads. */
struct destination {
    uint8_t *memory; /* of the element whose indices are all 0 */
    int gpu;         /* an ordinal, or HOST_MEMORY */
    const struct dtype *dtype;
    struct shape shape;
    int64_t strides[MAX_RANK]; /* in bytes */
};

enum access {
    TO_READ,
    TO_WRITE
};

/* `object` is a DLPack capsule of either kind, or (address, dtype, shape, strides[, gpu]). A
 * capsule is only borrowed: it keeps the memory alive, and calls its deleter. */
bool destination_read(PyObject *object, enum access access, struct destination *destination);
/* From a tuple of integers that are not negative. */
bool shape_read(PyObject *tuple, struct shape *shape);

/* ---- fit.c. Each function plans a tensor, and checks that it fits the destination. ---- */

/* The destination supplies the shape and the dtype, unless the request has them. With `quant` it
 * supplies no dtype, and the shape of the source only if it holds no scales. */
bool fit_array(struct request *request, const struct destination *destination, struct plan *plan,
               struct error *error);
/* The same for a destination that is a box at `corner` of a larger array, of shape `whole`. */
bool fit_box(struct request *request, const struct destination *destination,
             const struct shape *whole, const struct shape *corner, struct plan *whole_plan,
             struct plan *box_plan, struct error *error);
/* For a destination that was made for this request, so supplies nothing and may have any order. */
bool fit_new_array(struct request *request, const struct destination *destination,
                   struct plan *plan, struct error *error);

/* ---- chunks.c ---- */

/* Where the work on a GPU is queued. */
struct queue {
    void *stream; /* a cudaStream_t */
    bool waits;   /* the array's owner does not watch this stream, so the fill waits for it */
};

/* Fills without Python's lock. Signal handlers run between chunks, and may end the fill. */
bool fill_in_chunks(const struct plan *plan, const struct layout *layout,
                    const struct destination *destination, const struct queue *queue);

struct verdict {
    struct mismatches mismatches;
    struct difference first; /* if there are any */
};

/* The same for a comparison, which always waits for the GPU. */
bool compare_in_chunks(const struct plan *plan, const struct destination *destination,
                       const struct queue *queue, struct verdict *verdict);
