/* Compares an array with a tensor, byte for byte, on the device that holds the array. The array is
 * only read, so its elements may overlap. A target's memory is the place of position 0. */
#pragma once

#include "kernels/engine/tensor.h"

/* Adds the wrong ones among `count` elements, from position `first`, to *found. The target is the
 * host's memory, or a GPU's with a stream, for which this waits. */
bool tensor_compare(struct tensor *tensor, const struct layout *layout, uint64_t first,
                    uint64_t count, const struct target *target, struct mismatches *found,
                    struct error *error);

struct difference {
    uint8_t actual[MAX_ELEMENT_BYTES], expected[MAX_ELEMENT_BYTES];
};

/* The array's element and the tensor's, at a position that has been compared. */
bool tensor_read_difference(struct tensor *tensor, const struct layout *layout, uint64_t position,
                            const struct target *target, struct difference *difference,
                            struct error *error);
