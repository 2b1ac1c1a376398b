/* Measures where and by how much stored elements, or a file's bytes, differ from the right ones. */
#pragma once

#include "client/verify/extents.h"

struct tolerance {
    bool is_set; /* if not, bits are compared */
    double absolute, relative;
};

/* Over the pairs of finite elements whose bits differ, tolerated or not. */
struct largest {
    bool is_known, has_relative; /* a relative difference needs an expected value other than 0 */
    double absolute, relative;
    uint64_t ulps; /* steps from one value of the dtype to the next; for integers, the difference */
    uint64_t index; /* of the element with the largest absolute difference */
};

struct damage {
    const struct plan *plan;
    struct tolerance tolerance;
    bool is_bytes;     /* see damage_of_bytes */
    uint64_t offset;   /* of the tensor in the file */
    uint64_t elements; /* the index of the next element to measure */
    uint64_t differing, tolerated;
    uint64_t first; /* the first element that differs, and its two values */
    uint8_t first_expected[16], first_found[16];
    struct largest largest;
    uint64_t non_finite_expected, non_finite_found;
    struct extents extents;
};

/* For a file, seen as one axis of bytes that have no values. Only `differing` and `extents` are
 * measured. */
struct damage damage_of_bytes(void);
/* Measures `count` elements from damage->elements on. The caller advances that index. */
void damage_measure(struct damage *damage, const uint8_t *expected, const uint8_t *found,
                    size_t count);
/* The elements that are NaN or infinite, in either part if they are complex. */
uint64_t count_non_finite(const struct dtype *dtype, const uint8_t *elements, size_t count);
