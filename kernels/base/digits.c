#include "kernels/base/digits.h"

#include <inttypes.h>
#include <stdio.h>

struct digits integer_digits(int128 value)
{
    const uint64_t base = 10000000000000000000U; /* printf has no 128 bits: 19 digits at a time */
    const char *sign = value < 0 ? "-" : "";
    uint128 size = value < 0 ? -(uint128)value : (uint128)value;
    struct digits digits;
    if (size < base)
        snprintf(digits.text, sizeof digits.text, "%s%" PRIu64, sign, (uint64_t)size);
    else
        snprintf(digits.text, sizeof digits.text, "%s%" PRIu64 "%019" PRIu64, sign,
                 (uint64_t)(size / base), (uint64_t)(size % base));
    return digits;
}

struct digits size_digits(double bytes)
{
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB", "PB", "EB", "ZB", "YB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < sizeof units / sizeof units[0]; unit++)
        bytes /= 1000;
    struct digits digits;
    snprintf(digits.text, sizeof digits.text, "%.4g %s", bytes, units[unit]);
    return digits;
}

struct digits bytes_digits(uint64_t bytes)
{
    struct digits digits;
    if (bytes < 1000000)
        snprintf(digits.text, sizeof digits.text, "%" PRIu64 " bytes", bytes);
    else
        snprintf(digits.text, sizeof digits.text, "%" PRIu64 " bytes (%.12s)", bytes,
                 size_digits((double)bytes).text);
    return digits;
}
