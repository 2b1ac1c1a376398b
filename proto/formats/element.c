#include "proto/formats/element.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/core/spec.h"

static uint64_t load(const uint8_t *element, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, element, size);
    return bits;
}

/* Inlined for each size, so that the loop is compiled for it. */
static inline void swap_parts(uint8_t *parts, size_t bytes, size_t size)
{
    for (size_t at = 0; at + size <= bytes; at += size) {
        const uint64_t swapped = __builtin_bswap64(load(parts + at, size)) >> (64 - 8 * size);
        memcpy(parts + at, &swapped, size);
    }
}

void elements_swap(const struct dtype *dtype, uint8_t *elements, size_t bytes)
{
    const unsigned size = dtype_part(dtype)->size;
    if (size == 2)
        swap_parts(elements, bytes, 2);
    else if (size == 4)
        swap_parts(elements, bytes, 4);
    else if (size == 8)
        swap_parts(elements, bytes, 8);
}

/* Of bool or an integer dtype. */
static int128 element_integer(const struct dtype *dtype, const uint8_t *element)
{
    int128 value = load(element, dtype->size);
    bool negative = dtype->kind == KIND_SIGNED && value > dtype_max(dtype);
    return negative ? value + 2 * dtype_min(dtype) : value;
}

size_t element_numbers(const struct dtype *dtype)
{
    return dtype->kind == KIND_COMPLEX || dtype->is_pair ? 2 : 1;
}

double element_number(const struct dtype *dtype, const uint8_t *element, size_t which)
{
    if (dtype_is_integer(dtype))
        return (double)element_integer(dtype, element);
    if (dtype->is_pair)
        return dtype_decode(dtype, (*element >> 4 * which) & 0xfU);
    const size_t size = dtype_part(dtype)->size;
    return dtype_decode(dtype, load(element + which * size, size));
}

/* An integral value gets a point, or parsers would make an integer of it and lose the sign of -0.
 */
static void print_real(char *out, size_t size, double value)
{
    if (isnan(value))
        snprintf(out, size, "\"nan\"");
    else if (isinf(value))
        snprintf(out, size, "\"%sinf\"", value < 0 ? "-" : "");
    else if (fabs(value) < 1e17 && value == floor(value))
        snprintf(out, size, "%.1f", value);
    else
        snprintf(out, size, "%.17g", value);
}

struct element_text element_text(const struct dtype *dtype, const uint8_t *element)
{
    struct element_text out;
    if (dtype->kind == KIND_BOOL && *element <= 1) {
        snprintf(out.text, sizeof out.text, "%s", *element ? "true" : "false");
    } else if (dtype_is_integer(dtype)) {
        snprintf(out.text, sizeof out.text, "%s",
                 integer_digits(element_integer(dtype, element)).text);
    } else if (element_numbers(dtype) == 1) {
        print_real(out.text, sizeof out.text, element_number(dtype, element, 0));
    } else {
        char first[26], second[26];
        print_real(first, sizeof first, element_number(dtype, element, 0));
        print_real(second, sizeof second, element_number(dtype, element, 1));
        snprintf(out.text, sizeof out.text, "[%s,%s]", first, second);
    }
    return out;
}
