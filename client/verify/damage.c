#include "client/verify/damage.h"

#include <endian.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* Every element of a wrong file passes through here, so the loops are compiled for each size. */
#define FOR_EACH_SIZE static inline __attribute__((always_inline))

FOR_EACH_SIZE uint64_t load(const uint8_t *part, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, part, size);
    return bits;
}

FOR_EACH_SIZE uint64_t sign_bit(size_t size)
{
    return (uint64_t)1 << (8 * size - 1);
}

/* The value of each bit pattern of a float of 1 or 2 bytes. Made on first use, by the main thread.
 */
static const float *small_floats(const struct dtype *dtype)
{
    static float tables[DTYPE_COUNT][1 << 16];
    static bool is_made[DTYPE_COUNT];
    const enum dtype_id id = dtype_id(dtype);
    const uint64_t patterns = dtype->is_pair ? 16 : 2 * sign_bit(dtype->size);
    for (uint64_t bits = 0; !is_made[id] && bits < patterns; bits++)
        tables[id][bits] = (float)dtype_decode(dtype, bits);
    is_made[id] = true;
    return tables[id];
}

FOR_EACH_SIZE double real_at(const uint8_t *part, size_t size, const float *table)
{
    if (size == sizeof(double)) {
        double value = 0;
        memcpy(&value, part, sizeof value);
        return value;
    }
    if (size == sizeof(float)) {
        float value = 0;
        memcpy(&value, part, sizeof value);
        return value;
    }
    return table[load(part, size)];
}

static inline uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* A float's place among its dtype's values. +0 and -0 have the same place. */
FOR_EACH_SIZE uint64_t place_of(const uint8_t *part, size_t size)
{
    const uint64_t bits = load(part, size), magnitude = bits & (sign_bit(size) - 1);
    /* All ones for a negative value. Signs are random, so a branch here would be slow. */
    const uint64_t negative = 0 - (bits >> (8 * size - 1));
    return sign_bit(size) + ((magnitude ^ negative) - negative);
}

/* Notes a difference between finite values, and says whether it is tolerated. */
static inline bool weigh(struct damage *damage, uint64_t index, double absolute, double magnitude,
                         uint64_t ulps)
{
    struct largest *largest = &damage->largest;
    const struct tolerance *tolerance = &damage->tolerance;
    if (!largest->is_known || absolute > largest->absolute) {
        largest->is_known = true;
        largest->absolute = absolute;
        largest->index = index;
    }
    if (ulps > largest->ulps)
        largest->ulps = ulps;
    if (magnitude > 0 && (!largest->has_relative || absolute / magnitude > largest->relative)) {
        largest->has_relative = true;
        largest->relative = absolute / magnitude;
    }
    return tolerance->is_set && absolute <= tolerance->absolute + tolerance->relative * magnitude;
}

FOR_EACH_SIZE bool weigh_integer(struct damage *damage, uint64_t index, const uint8_t *expected,
                                 const uint8_t *found, size_t size)
{
    /* With the sign flipped, signed values are in order as unsigned ones. */
    const uint64_t zero = damage->plan->dtype->kind == KIND_SIGNED ? sign_bit(size) : 0;
    const uint64_t want = load(expected, size) ^ zero, got = load(found, size) ^ zero;
    const uint64_t steps = distance(want, got);
    return weigh(damage, index, (double)steps, (double)distance(want, zero), steps);
}

FOR_EACH_SIZE bool weigh_real(struct damage *damage, uint64_t index, const uint8_t *expected,
                              const uint8_t *found, size_t size, const float *table)
{
    const double want = real_at(expected, size, table), got = real_at(found, size, table);
    if (!isfinite(want) || !isfinite(got))
        return damage->tolerance.is_set && isnan(want) && isnan(got);
    uint64_t ulps = distance(place_of(expected, size), place_of(found, size));
    if (size == 1 && damage->plan->dtype->is_exponent) /* it has no sign */
        ulps = distance(*expected, *found);
    return weigh(damage, index, fabs(got - want), fabs(want), ulps);
}

/* place_of, for a float of four bits. */
static uint64_t place_of_half(unsigned bits)
{
    return bits & 8 ? 8 - (bits & 7) : 8 + bits;
}

/* Both halves must be tolerated. */
static bool weigh_pair(struct damage *damage, uint64_t index, unsigned expected, unsigned found,
                       const float *table)
{
    bool is_tolerated = true;
    for (unsigned shift = 0; shift < 8; shift += 4) {
        const unsigned want = (expected >> shift) & 0xf, got = (found >> shift) & 0xf;
        is_tolerated &= weigh(damage, index, fabsf(table[got] - table[want]), fabsf(table[want]),
                              distance(place_of_half(want), place_of_half(got)));
    }
    return is_tolerated;
}

/* hypot is slow, and needed only where the squares leave float64's range. */
static inline double modulus(double real, double imaginary)
{
    const double square = real * real + imaginary * imaginary;
    return isnormal(square) ? sqrt(square) : hypot(real, imaginary);
}

/* `size` is that of a part. */
FOR_EACH_SIZE bool weigh_complex(struct damage *damage, uint64_t index, const uint8_t *expected,
                                 const uint8_t *found, size_t size)
{
    const double want[] = {real_at(expected, size, NULL), real_at(expected + size, size, NULL)};
    const double got[] = {real_at(found, size, NULL), real_at(found + size, size, NULL)};
    if (!isfinite(want[0]) || !isfinite(want[1]) || !isfinite(got[0]) || !isfinite(got[1])) {
        const bool both_nan = isunordered(want[0], want[1]) && isunordered(got[0], got[1]);
        return damage->tolerance.is_set && (both_nan || (want[0] == got[0] && want[1] == got[1]));
    }
    const uint64_t real = distance(place_of(expected, size), place_of(found, size));
    const uint64_t imaginary =
        distance(place_of(expected + size, size), place_of(found + size, size));
    double magnitude = modulus(want[0], want[1]);
    if (isinf(magnitude)) /* or any relative tolerance would pass any value */
        magnitude = DBL_MAX;
    return weigh(damage, index, modulus(got[0] - want[0], got[1] - want[1]), magnitude,
                 real > imaginary ? real : imaginary);
}

FOR_EACH_SIZE void measure(struct damage *damage, const uint8_t *expected, const uint8_t *found,
                           size_t count, size_t size)
{
    const struct dtype *dtype = damage->plan->dtype;
    const enum dtype_kind kind = dtype->kind;
    const float *table = kind == KIND_FLOAT && size <= 2 ? small_floats(dtype) : NULL;
    const uint64_t end = damage->elements + count;
    for (uint64_t index = damage->elements; index < end; index++, expected += size, found += size) {
        if (memcmp(expected, found, size) == 0)
            continue;
        bool is_tolerated = false;
        if (size == 16 || (size == 8 && kind == KIND_COMPLEX))
            is_tolerated = weigh_complex(damage, index, expected, found, size / 2);
        else if (size == 1 && kind == KIND_FLOAT && dtype->is_pair)
            is_tolerated = weigh_pair(damage, index, *expected, *found, table);
        else if (kind == KIND_FLOAT)
            is_tolerated = weigh_real(damage, index, expected, found, size, table);
        else
            is_tolerated = weigh_integer(damage, index, expected, found, size);
        if (is_tolerated) {
            damage->tolerated++;
            continue;
        }
        if (damage->differing == 0) {
            damage->first = index;
            memcpy(damage->first_expected, expected, size);
            memcpy(damage->first_found, found, size);
        }
        damage->differing++;
        extents_add_run(&damage->extents, index, index, 1);
    }
}

struct damage damage_of_bytes(void)
{
    static const struct plan bytes = {
        .dtype = &dtypes[DTYPE_UINT8], .rank = 1, .shape = {UINT64_MAX}};
    /* Some bytes of an overwritten block are right by chance, and the block is still one extent. */
    return (struct damage){
        .plan = &bytes, .is_bytes = true, .extents = {.plan = &bytes, .gap = 16}};
}

/* Eight bytes at a time. */
static void measure_bytes(struct damage *damage, const uint8_t *expected, const uint8_t *found,
                          size_t length)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    for (size_t at = 0; at < length; at += 8) {
        const size_t rest = length - at;
        const uint64_t difference =
            le64toh(rest >= 8 ? load(expected + at, 8) ^ load(found + at, 8)
                              : load(expected + at, rest) ^ load(found + at, rest));
        /* The top bit of each byte that differs. */
        const uint64_t marks = (((difference & low_bits) + low_bits) | difference) & ~low_bits;
        if (marks == 0)
            continue;
        const uint64_t first = (uint64_t)__builtin_ctzll(marks) / 8;
        const uint64_t last = 7 - (uint64_t)__builtin_clzll(marks) / 8;
        /* The product sums the marks in its top byte. Baseline x86-64 has no popcount. */
        const uint64_t count = ((marks >> 7) * 0x0101010101010101) >> 56;
        const uint64_t index = damage->elements + at;
        damage->differing += count;
        extents_add_run(&damage->extents, index + first, index + last, count);
    }
}

void damage_measure(struct damage *damage, const uint8_t *expected, const uint8_t *found,
                    size_t count)
{
    const struct dtype *dtype = damage->plan->dtype;
    if (damage->is_bytes) {
        measure_bytes(damage, expected, found, count);
        return;
    }
    const uint64_t non_finite = count_non_finite(dtype, expected, count);
    damage->non_finite_expected += non_finite;
    if (memcmp(expected, found, count * dtype->size) == 0) {
        damage->non_finite_found += non_finite;
        return;
    }
    damage->non_finite_found += count_non_finite(dtype, found, count);
    if (dtype->size == 1)
        measure(damage, expected, found, count, 1);
    else if (dtype->size == 2)
        measure(damage, expected, found, count, 2);
    else if (dtype->size == 4)
        measure(damage, expected, found, count, 4);
    else if (dtype->size == 8)
        measure(damage, expected, found, count, 8);
    else
        measure(damage, expected, found, count, 16);
}

FOR_EACH_SIZE uint64_t count_past(uint64_t greatest, const uint8_t *elements, size_t count,
                                  size_t size, size_t parts)
{
    uint64_t total = 0;
    for (size_t k = 0; k < count; k++) {
        bool is_past = false;
        for (size_t part = 0; part < parts; part++)
            is_past |= (load(elements + (k * parts + part) * size, size) & (sign_bit(size) - 1)) >
                       greatest;
        total += is_past;
    }
    return total;
}

/* The float8 types do not agree on where NaN lies. */
static uint64_t count_non_finite_bytes(const float *table, const uint8_t *elements, size_t count)
{
    uint64_t total = 0;
    for (size_t k = 0; k < count; k++)
        total += isfinite(table[elements[k]]) ? 0U : 1U;
    return total;
}

uint64_t count_non_finite(const struct dtype *dtype, const uint8_t *elements, size_t count)
{
    if (dtype_is_integer(dtype) || dtype->is_pair)
        return 0;
    if (dtype->size == 1)
        return count_non_finite_bytes(small_floats(dtype), elements, count);
    const uint64_t greatest = dtype_encode(dtype, dtype->max);
    if (dtype->size == 2)
        return count_past(greatest, elements, count, 2, 1);
    if (dtype->size == 4)
        return count_past(greatest, elements, count, 4, 1);
    if (dtype->kind == KIND_FLOAT)
        return count_past(greatest, elements, count, 8, 1);
    if (dtype->size == 8)
        return count_past(greatest, elements, count, 4, 2);
    return count_past(greatest, elements, count, 8, 2);
}
