/* Numbers as text. */
#pragma once

#include "kernels/base/dtype.h"

/* A short text, returned by value so that a call can stand in an argument list. */
struct digits {
    char text[48];
};

/* In decimal. */
struct digits integer_digits(int128 value);
