/* The overlay of a plan, as plain data.
 *
 * Each of its three parts gives every element a *mark*, from the element's row-major index alone. A
 * mark of 0 leaves the element as it is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/host_device.h"

#define MAX_RATES 8

/* The chances of `count` marks. Each element draws 31 random bits, and its mark is the number of
 * limits above that draw. */
struct rates {
    unsigned count; /* 0 for none */
    uint32_t limits[MAX_RATES];
};

/* The matrices in the last two axes, and the side of their diagonal that stays. */
struct triangle_shape {
    bool is_used, keeps_lower;
    uint64_t rows, columns;
};

struct overlay {
    bool is_used;
    /* The values are bytes that hold two numbers each, as `bits` of float4 does. The overlay then
     * makes two passes, one over the low halves and one over the high. */
    bool is_of_pairs;
    uint64_t stream;

    uint32_t special_keys[20]; /* every round's */
    struct rates specials;
    uint64_t special_bits[MAX_RATES]; /* of mark 1, mark 2, ... */

    /* Sparsity and the triangle set their marked elements to 0. */
    uint32_t sparsity_keys[20];
    struct rates sparsity;
    bool is_2_of_4;
    struct triangle_shape triangle;
};

HOST_DEVICE bool is_sparse(const struct overlay *overlay)
{
    return overlay->sparsity.count > 0 || overlay->is_2_of_4;
}
