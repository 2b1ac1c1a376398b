/* Copies elements that follow each other to their places in an array with strides, and back. */
#pragma once

#include <stddef.h>

#include "kernels/core/layout.h"

/* `from` holds `count` elements of `size` bytes, the first of them that of position `first`.
 * `array` is the place of position 0. Neither need be aligned. */
void scatter(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
             const uint8_t *from, uint8_t *array);
/* The reverse. The array's elements may overlap. */
void gather_strided(const struct layout *layout, size_t size, uint64_t first, uint64_t count,
                    const uint8_t *array, uint8_t *to);
