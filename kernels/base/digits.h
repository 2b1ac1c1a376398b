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
/* Both, as in "100000000000000 bytes (100 TB)", or a small count alone. */
struct digits bytes_digits(uint64_t bytes);
