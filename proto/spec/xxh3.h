/* XXH3 with the default secret. Streams, seeds and ETags are derived with it, so its results never
 * change. It is written out here so that the parser needs only libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct hash128 {
    uint64_t low, high;
};

uint64_t xxh3_64_seeded(const void *bytes, size_t length, uint64_t seed);
struct hash128 xxh3_128_seeded(const void *bytes, size_t length, uint64_t seed);

static inline uint64_t xxh3_64(const void *bytes, size_t length)
{
    return xxh3_64_seeded(bytes, length, 0);
}

static inline struct hash128 xxh3_128(const void *bytes, size_t length)
{
    return xxh3_128_seeded(bytes, length, 0);
}

static inline bool hash128_equal(struct hash128 a, struct hash128 b)
{
    return a.low == b.low && a.high == b.high;
}
