/* Bits that compress and repeat by a given ratio: their draws, and their part of a program. */
#pragma once

#include <stdint.h>

/* Rows of SOURCE_DRAWS, in kernels/stages/draws.h. */
#define STORAGE_SOURCES(X)                                                                         \
    X(DRAW_STORAGE, storage_groups, VALUES_FINAL, NEVER_STORED)                                    \
    X(DRAW_STORAGE_BYTES, storage_bytes, VALUES_FINAL, NEVER_STORED)

#define STORAGE_PAGE_GROUPS 256

/* A *block* is what repeats, and a *page* is what compresses: random groups, then zeros. A block
 * that is shorter than STORAGE_PAGE_GROUPS is its own page. */
struct storage {
    uint64_t block_bytes;
    uint64_t block_groups;  /* rounded up */
    int block_shift;        /* log2 of block_groups, or -1 if that is no power of two */
    uint64_t new_blocks;    /* in every 2^32 blocks */
    uint32_t random_groups; /* of a page */
};
