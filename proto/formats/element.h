/* Reading one stored element. */
#pragma once

#include <stddef.h>

#include "kernels/base/dtype.h"

/* Turns big-endian elements into ours, in place. */
void elements_swap(const struct dtype *dtype, uint8_t *elements, size_t bytes);

/* How many numbers an element has: 2 if it is complex or a pair, else 1. */
size_t element_numbers(const struct dtype *dtype);
/* One of them, of any dtype. */
double element_number(const struct dtype *dtype, const uint8_t *element, size_t which);

/* As JSON that reads back exactly: true, 3, 0.5, "nan", [1.0,-2.0]. */
struct element_text {
    char text[56];
};
struct element_text element_text(const struct dtype *dtype, const uint8_t *element);
