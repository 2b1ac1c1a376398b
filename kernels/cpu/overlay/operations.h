/* The loops that lanes.c compiles for each instruction set. */
#pragma once

#include "kernels/cpu/isa.h"

/* Marks are made like any tensor of bytes: walk_view drives a program over a view. Each kind has
 * its own table of stages, which holds only this draw and this store. */
#define MARK_DRAW DRAW_BITS
#define MARK_STORE STORE_CUT8

struct overlay_operations {
    struct stages shares;      /* a group makes 4 marks */
    struct stages two_of_four; /* a group makes 16 */
    /* Zeroes the elements whose mark is 1. Every other mark is 0. */
    void (*erase)(const uint8_t *marks, size_t count, size_t element_bytes, uint8_t *out);
};
