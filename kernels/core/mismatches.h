/* What a comparison of an array with a tensor has found so far. */
#pragma once

#include <stdint.h>

/* The type is the one that CUDA's atomic functions take. */
struct mismatches {
    unsigned long long count; /* of wrong elements */
    unsigned long long first; /* the lowest of their positions */
};

#define NO_MISMATCHES ((struct mismatches){.count = 0, .first = UINT64_MAX})
