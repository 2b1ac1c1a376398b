/* Sorts a race's times. Two passes of a radix sort order the keys by their leading bits, with no
 * branch to mispredict, and leave an insertion sort only the few that share those bits. */
#pragma once

#define RADIX 256U
#define MAX_INSERTED 16 /* for this many wanted keys, the insertion sort is quicker alone */

/* Turns the count of each digit into the place of its first key. */
LANE_FN void places_from_counts(uint32_t counts[RADIX])
{
    uint32_t place = 0;
    for (size_t digit = 0; digit < RADIX; digit++) {
        const uint32_t count = counts[digit];
        counts[digit] = place;
        place += count;
    }
}

/* How far a key's upper half is above the least, in two digits. */
LANE_FN uint32_t leading_digits(uint64_t key, uint32_t least, unsigned shift)
{
    return ((uint32_t)(key >> 32) - least) >> shift;
}

LANE_FN void sort_by_leading_bits(uint64_t *keys, uint64_t *scratch, size_t count)
{
    uint32_t least = UINT32_MAX, greatest = 0; /* of the keys' upper halves */
    for (size_t k = 0; k < count; k++) {
        const uint32_t upper = (uint32_t)(keys[k] >> 32);
        least = upper < least ? upper : least;
        greatest = upper > greatest ? upper : greatest;
    }
    unsigned shift = 0;
    while ((greatest - least) >> shift >= RADIX * RADIX)
        shift++;
    uint32_t low[RADIX] = {0}, high[RADIX] = {0};
    for (size_t k = 0; k < count; k++) {
        const uint32_t digits = leading_digits(keys[k], least, shift);
        low[digits % RADIX]++;
        high[digits / RADIX]++;
    }
    places_from_counts(low);
    places_from_counts(high);
    for (size_t k = 0; k < count; k++)
        scratch[low[leading_digits(keys[k], least, shift) % RADIX]++] = keys[k];
    for (size_t k = 0; k < count; k++)
        keys[high[leading_digits(scratch[k], least, shift) / RADIX]++] = scratch[k];
}

/* Puts the `wanted` least keys first, in order, and leaves junk after them. `scratch` is as long as
 * `keys`. */
LANE_FN void sort_least(uint64_t *keys, uint64_t *scratch, size_t count, size_t wanted)
{
    if (wanted > MAX_INSERTED)
        sort_by_leading_bits(keys, scratch, count);
    for (size_t k = 1; k < count; k++) {
        /* The analyzer cannot tell that the caller has written `count` keys. */
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign) */
        const uint64_t key = keys[k];
        size_t place = k < wanted ? k : wanted;
        if (keys[place - 1] < key)
            continue;
        for (; place > 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}
