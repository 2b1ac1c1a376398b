/* Follows "xxHash fast digest algorithm", version 0.2.0, which gives every constant and offset
 * here. Each range of lengths has its own method. */
#include "proto/spec/xxh3.h"

#include <string.h>

#include "kernels/base/dtype.h"
#include "kernels/base/error.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "words are read as they lie in memory");

#define PRIME32_1 UINT64_C(0x9E3779B1)
#define PRIME32_2 UINT64_C(0x85EBCA77)
#define PRIME32_3 UINT64_C(0xC2B2AE3D)
#define PRIME64_1 UINT64_C(0x9E3779B185EBCA87)
#define PRIME64_2 UINT64_C(0xC2B2AE3D27D4EB4F)
#define PRIME64_3 UINT64_C(0x165667B19E3779F9)
#define PRIME64_4 UINT64_C(0x85EBCA77C2B2AE63)
#define PRIME64_5 UINT64_C(0x27D4EB2F165667C5)
#define PRIME_MX1 UINT64_C(0x165667919E3779F9)
#define PRIME_MX2 UINT64_C(0x9FB21C651E98DF25)

#define LANES 8
#define STRIPE_BYTES 64
#define STRIPES_PER_ROUND 16

static const uint8_t secret[192] = {
    0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe, 0x7c, 0x01, 0x81, 0x2c, 0xf7, 0x21, 0xad, 0x1c,
    0xde, 0xd4, 0x6d, 0xe9, 0x83, 0x90, 0x97, 0xdb, 0x72, 0x40, 0xa4, 0xa4, 0xb7, 0xb3, 0x67, 0x1f,
    0xcb, 0x79, 0xe6, 0x4e, 0xcc, 0xc0, 0xe5, 0x78, 0x82, 0x5a, 0xd0, 0x7d, 0xcc, 0xff, 0x72, 0x21,
    0xb8, 0x08, 0x46, 0x74, 0xf7, 0x43, 0x24, 0x8e, 0xe0, 0x35, 0x90, 0xe6, 0x81, 0x3a, 0x26, 0x4c,
    0x3c, 0x28, 0x52, 0xbb, 0x91, 0xc3, 0x00, 0xcb, 0x88, 0xd0, 0x65, 0x8b, 0x1b, 0x53, 0x2e, 0xa3,
    0x71, 0x64, 0x48, 0x97, 0xa2, 0x0d, 0xf9, 0x4e, 0x38, 0x19, 0xef, 0x46, 0xa9, 0xde, 0xac, 0xd8,
    0xa8, 0xfa, 0x76, 0x3f, 0xe3, 0x9c, 0x34, 0x3f, 0xf9, 0xdc, 0xbb, 0xc7, 0xc7, 0x0b, 0x4f, 0x1d,
    0x8a, 0x51, 0xe0, 0x4b, 0xcd, 0xb4, 0x59, 0x31, 0xc8, 0x9f, 0x7e, 0xc9, 0xd9, 0x78, 0x73, 0x64,
    0xea, 0xc5, 0xac, 0x83, 0x34, 0xd3, 0xeb, 0xc3, 0xc5, 0x81, 0xa0, 0xff, 0xfa, 0x13, 0x63, 0xeb,
    0x17, 0x0d, 0xdd, 0x51, 0xb7, 0xf0, 0xda, 0x49, 0xd3, 0x16, 0x55, 0x26, 0x29, 0xd4, 0x68, 0x9e,
    0x2b, 0x16, 0xbe, 0x58, 0x7d, 0x47, 0xa1, 0xfc, 0x8f, 0xf8, 0xb8, 0xd1, 0x7a, 0xd0, 0x31, 0xce,
    0x45, 0xcb, 0x3a, 0x8f, 0x95, 0x16, 0x04, 0x28, 0xaf, 0xd7, 0xfb, 0xca, 0xbb, 0x4b, 0x40, 0x7e,
};

static uint64_t word32(const uint8_t *bytes)
{
    uint32_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static uint64_t word64(const uint8_t *bytes)
{
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* Short inputs are masked with two neighbouring words of the secret. */
static uint64_t mask32(size_t offset)
{
    return word32(secret + offset) ^ word32(secret + offset + 4);
}

static uint64_t mask64(size_t offset)
{
    return word64(secret + offset) ^ word64(secret + offset + 8);
}

static uint64_t rotate_left(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static struct hash128 multiply(uint64_t a, uint64_t b)
{
    const uint128 product = (uint128)a * b;
    return (struct hash128){.low = (uint64_t)product, .high = (uint64_t)(product >> 64)};
}

static uint64_t folded_product(uint64_t a, uint64_t b)
{
    const struct hash128 product = multiply(a, b);
    return product.low ^ product.high;
}

static uint64_t avalanche(uint64_t word)
{
    word = (word ^ word >> 37) * PRIME_MX1;
    return word ^ word >> 32;
}

static uint64_t avalanche_xxh64(uint64_t word)
{
    word = (word ^ word >> 33) * PRIME64_2;
    word = (word ^ word >> 29) * PRIME64_3;
    return word ^ word >> 32;
}

/* The 64-bit hash is the low half. */
static struct hash128 hash128_1_to_3(const uint8_t *input, size_t length, uint64_t seed)
{
    const uint32_t packed = (uint32_t)input[length / 2] << 24 | (uint32_t)input[0] << 16 |
                            (uint32_t)length << 8 | input[length - 1];
    const uint32_t swapped = __builtin_bswap32(packed);
    const uint32_t rotated = swapped << 13 | swapped >> 19;
    return (struct hash128){.low = avalanche_xxh64(packed ^ (mask32(0) + seed)),
                            .high = avalanche_xxh64(rotated ^ (mask32(8) - seed))};
}

/* The seed as inputs of 4 to 8 bytes use it. */
static uint64_t spread(uint64_t seed)
{
    return seed ^ (uint64_t)__builtin_bswap32((uint32_t)seed) << 32;
}

static uint64_t hash64_4_to_8(const uint8_t *input, size_t length, uint64_t seed)
{
    uint64_t word = (word32(input) << 32 | word32(input + length - 4)) ^ (mask64(8) - spread(seed));
    word = (word ^ rotate_left(word, 49) ^ rotate_left(word, 24)) * PRIME_MX2;
    word = (word ^ ((word >> 35) + length)) * PRIME_MX2;
    return word ^ word >> 28;
}

static struct hash128 hash128_4_to_8(const uint8_t *input, size_t length, uint64_t seed)
{
    const uint64_t word =
        (word32(input + length - 4) << 32 | word32(input)) ^ (mask64(16) + spread(seed));
    const struct hash128 product = multiply(word, PRIME64_1 + 4 * length);
    const uint64_t high = product.high + 2 * product.low;
    uint64_t low = product.low ^ high >> 3;
    low = (low ^ low >> 35) * PRIME_MX2;
    return (struct hash128){.low = low ^ low >> 28, .high = avalanche(high)};
}

static uint64_t hash64_9_to_16(const uint8_t *input, size_t length, uint64_t seed)
{
    const uint64_t first = word64(input) ^ (mask64(24) + seed);
    const uint64_t last = word64(input + length - 8) ^ (mask64(40) - seed);
    return avalanche(length + __builtin_bswap64(first) + last + folded_product(first, last));
}

static struct hash128 hash128_9_to_16(const uint8_t *input, size_t length, uint64_t seed)
{
    const uint64_t first = word64(input), last = word64(input + length - 8);
    const uint64_t masked_last = last ^ (mask64(48) + seed);
    struct hash128 sum = multiply(first ^ last ^ (mask64(32) - seed), PRIME64_1);
    sum.low += (uint64_t)(length - 1) << 54;
    sum.high += masked_last + (masked_last & UINT32_MAX) * (PRIME32_2 - 1);
    const struct hash128 product = multiply(sum.low ^ __builtin_bswap64(sum.high), PRIME64_2);
    return (struct hash128){.low = avalanche(product.low),
                            .high = avalanche(product.high + sum.high * PRIME64_2)};
}

/* Mixes 16 bytes with the secret's 16 at an offset. */
static uint64_t mix(const uint8_t *input, size_t offset, uint64_t seed)
{
    return folded_product(word64(input) ^ (word64(secret + offset) + seed),
                          word64(input + 8) ^ (word64(secret + offset + 8) - seed));
}

static void mix_pair(struct hash128 *sum, const uint8_t *a, const uint8_t *b, size_t offset,
                     uint64_t seed)
{
    sum->low = (sum->low + mix(a, offset, seed)) ^ (word64(b) + word64(b + 8));
    sum->high = (sum->high + mix(b, offset + 16, seed)) ^ (word64(a) + word64(a + 8));
}

static uint64_t hash64_17_to_128(const uint8_t *input, size_t length, uint64_t seed)
{
    uint64_t sum = length * PRIME64_1;
    for (size_t at = 0; 2 * at < length; at += 16)
        sum += mix(input + at, 2 * at, seed) + mix(input + length - at - 16, 2 * at + 16, seed);
    return avalanche(sum);
}

static uint64_t hash64_129_to_240(const uint8_t *input, size_t length, uint64_t seed)
{
    uint64_t sum = length * PRIME64_1;
    for (size_t at = 0; at < 128; at += 16)
        sum += mix(input + at, at, seed);
    sum = avalanche(sum);
    for (size_t at = 128; at + 16 <= length; at += 16)
        sum += mix(input + at, at - 128 + 3, seed);
    return avalanche(sum + mix(input + length - 16, 119, seed));
}

static struct hash128 finish_pairs(struct hash128 sum, size_t length, uint64_t seed)
{
    const uint64_t high = sum.low * PRIME64_1 + sum.high * PRIME64_4 + (length - seed) * PRIME64_2;
    return (struct hash128){.low = avalanche(sum.low + sum.high), .high = 0 - avalanche(high)};
}

/* The pairs go from the middle of the input out to its two ends. */
static struct hash128 hash128_17_to_128(const uint8_t *input, size_t length, uint64_t seed)
{
    struct hash128 sum = {.low = length * PRIME64_1};
    for (size_t pairs = (length + 31) / 32; pairs > 0; pairs--) {
        const size_t at = 16 * (pairs - 1);
        mix_pair(&sum, input + at, input + length - at - 16, 2 * at, seed);
    }
    return finish_pairs(sum, length, seed);
}

static struct hash128 hash128_129_to_240(const uint8_t *input, size_t length, uint64_t seed)
{
    struct hash128 sum = {.low = length * PRIME64_1};
    for (size_t at = 0; at < 128; at += 32)
        mix_pair(&sum, input + at, input + at + 16, at, seed);
    sum = (struct hash128){.low = avalanche(sum.low), .high = avalanche(sum.high)};
    for (size_t at = 128; at + 32 <= length; at += 32)
        mix_pair(&sum, input + at, input + at + 16, at - 128 + 3, seed);
    mix_pair(&sum, input + length - 16, input + length - 32, 103, 0 - seed);
    return finish_pairs(sum, length, seed);
}

static void add_stripe(uint64_t sums[LANES], const uint8_t *stripe, const uint8_t *masks)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint64_t word = word64(stripe + 8 * lane);
        const uint64_t masked = word ^ word64(masks + 8 * lane);
        sums[lane ^ 1] += word;
        sums[lane] += (masked & UINT32_MAX) * (masked >> 32);
    }
}

static void scramble(uint64_t sums[LANES], const uint8_t *masks)
{
    for (size_t lane = 0; lane < LANES; lane++)
        sums[lane] = (sums[lane] ^ sums[lane] >> 47 ^ word64(masks + 8 * lane)) * PRIME32_1;
}

static uint64_t merge(const uint64_t sums[LANES], uint64_t start, const uint8_t *masks)
{
    for (size_t lane = 0; lane < LANES; lane += 2)
        start += folded_product(sums[lane] ^ word64(masks + 8 * lane),
                                sums[lane + 1] ^ word64(masks + 8 * lane + 8));
    return avalanche(start);
}

/* The 64-bit hash is the low half. The last stripe is the input's last 64 bytes, so it may overlap
 * the one before it. */
static struct hash128 hash128_long(const uint8_t *input, size_t length, uint64_t seed)
{
    uint64_t words[sizeof secret / 8];
    for (size_t k = 0; k < COUNT_OF(words); k++)
        words[k] = word64(secret + 8 * k) + (k % 2 == 0 ? seed : 0 - seed);
    const uint8_t *seeded = (const uint8_t *)words;

    uint64_t sums[LANES] = {PRIME32_3, PRIME64_1, PRIME64_2, PRIME64_3,
                            PRIME64_4, PRIME32_2, PRIME64_5, PRIME32_1};
    for (size_t stripe = 0; stripe < (length - 1) / STRIPE_BYTES; stripe++) {
        add_stripe(sums, input + stripe * STRIPE_BYTES, seeded + 8 * (stripe % STRIPES_PER_ROUND));
        if ((stripe + 1) % STRIPES_PER_ROUND == 0)
            scramble(sums, seeded + sizeof secret - STRIPE_BYTES);
    }
    add_stripe(sums, input + length - STRIPE_BYTES, seeded + sizeof secret - 71);
    return (struct hash128){.low = merge(sums, length * PRIME64_1, seeded + 11),
                            .high =
                                merge(sums, ~(length * PRIME64_2), seeded + sizeof secret - 75)};
}

uint64_t xxh3_64_seeded(const void *bytes, size_t length, uint64_t seed)
{
    if (length == 0)
        return avalanche_xxh64(seed ^ mask64(56));
    if (length <= 3)
        return hash128_1_to_3(bytes, length, seed).low;
    if (length <= 8)
        return hash64_4_to_8(bytes, length, seed);
    if (length <= 16)
        return hash64_9_to_16(bytes, length, seed);
    if (length <= 128)
        return hash64_17_to_128(bytes, length, seed);
    if (length <= 240)
        return hash64_129_to_240(bytes, length, seed);
    return hash128_long(bytes, length, seed).low;
}

struct hash128 xxh3_128_seeded(const void *bytes, size_t length, uint64_t seed)
{
    if (length == 0)
        return (struct hash128){.low = avalanche_xxh64(seed ^ mask64(64)),
                                .high = avalanche_xxh64(seed ^ mask64(80))};
    if (length <= 3)
        return hash128_1_to_3(bytes, length, seed);
    if (length <= 8)
        return hash128_4_to_8(bytes, length, seed);
    if (length <= 16)
        return hash128_9_to_16(bytes, length, seed);
    if (length <= 128)
        return hash128_17_to_128(bytes, length, seed);
    if (length <= 240)
        return hash128_129_to_240(bytes, length, seed);
    return hash128_long(bytes, length, seed);
}
