/* The array that a fill writes to, read from a DLPack capsule or from NumPy's description. */
#pragma once

#include <Python.h>

#include "kernels/core/spec.h"

struct shape {
    int rank;
    uint64_t extents[MAX_RANK];
};

struct destination {
    uint8_t *memory; /* of the element whose indices are all 0 */
    int gpu;         /* an ordinal, or HOST_MEMORY */
    const struct dtype *dtype;
    struct shape shape;
    int64_t strides[MAX_RANK]; /* in bytes */
};

/* Both set an exception if they fail. */

/* `object` is a DLPack capsule of either kind, or (address, dtype, shape, strides) of writable host
 * memory. A capsule is only borrowed: it keeps the memory alive, and still calls its deleter. */
bool destination_read(PyObject *object, struct destination *destination);
/* From a tuple of integers that are not negative. */
bool shape_read(PyObject *tuple, struct shape *shape);
