/* Overlays on the CPU. */
#pragma once

#include "kernels/cpu/isa.h"

/* Marks are made like any tensor of bytes: walk_view drives a program over a view. Each kind has
 * its own table of stages, which holds only this draw and this store. */
#define MARK_DRAW DRAW_BITS
#define MARK_STORE STORE_CUT8

/* The loops that lanes.c compiles for each instruction set. */
struct overlay_operations {
    struct stages rates;       /* a group makes 4 marks */
    struct stages two_of_four; /* a group makes 16 */
    /* Zeroes the elements whose mark is 1. Every other mark is 0. */
    void (*erase)(const uint8_t *marks, size_t count, size_t element_bytes, uint8_t *out);
};

/* Writes `count` selected values from position `first`, with their overlay. */
void make_values(const struct stages *stages, const struct plan *plan, struct selection selection,
                 uint64_t first, uint64_t count, uint8_t *out);
