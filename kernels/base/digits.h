/* Numbers as text. */
#pragma once

#include "kernels/base/dtype.h"

/* A short text, returned by value so that a call can stand in an argument list. */
struct digits {
    char text[48];
};

/* In decimal. */
struct digits integer_digits(int128 value);
/* For people to read, as in "1.5 GB" or "100 TB". */
struct digits size_digits(double bytes);
