#include "client/verify/byte_damage.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

/* Some bytes of an overwritten block are right by chance, and it is still one extent. */
#define FIRST_GAP 16

/* A file, seen as a tensor of bytes with one axis. */
static const struct plan bytes_plan = {.rank = 1, .shape = {UINT64_MAX}};

struct byte_damage *byte_damage_part(struct byte_damage **list, uint64_t start)
{
    while (*list && (*list)->start < start)
        list = &(*list)->next;
    if (*list && (*list)->start == start)
        return *list;
    struct byte_damage *part = malloc(sizeof *part);
    if (!part)
        return NULL;
    *part = (struct byte_damage){
        .next = *list, .start = start, .extents = {.plan = &bytes_plan, .gap = FIRST_GAP}};
    *list = part;
    return part;
}

/* The top bit of each of eight bytes that differ. */
static uint64_t differing_bytes(const uint8_t *expected, const uint8_t *found)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t one = 0, other = 0;
    memcpy(&one, expected, sizeof one);
    memcpy(&other, found, sizeof other);
    const uint64_t difference = le64toh(one ^ other);
    return (((difference & low_bits) + low_bits) | difference) & ~low_bits;
}

void byte_damage_measure(struct byte_damage *part, uint64_t offset, const uint8_t *expected,
                         const uint8_t *found, size_t length)
{
    size_t at = 0;
    for (; at + 8 <= length; at += 8) {
        const uint64_t marks = differing_bytes(expected + at, found + at);
        if (marks == 0)
            continue;
        const uint64_t first = (uint64_t)__builtin_ctzll(marks) / 8;
        const uint64_t last = 7 - (uint64_t)__builtin_clzll(marks) / 8;
        /* The product sums the marks in its top byte. Baseline x86-64 has no popcount. */
        const uint64_t count = ((marks >> 7) * 0x0101010101010101) >> 56;
        extents_add_run(&part->extents, offset + at + first, offset + at + last, count);
    }
    for (; at < length; at++)
        if (expected[at] != found[at])
            extents_add(&part->extents, offset + at);
}

void byte_damage_join(struct byte_damage *list, struct extents *whole)
{
    *whole = (struct extents){.plan = &bytes_plan, .gap = FIRST_GAP};
    /* A gap that one part needed, the whole needs too. */
    for (struct byte_damage *part = list; part; part = part->next) {
        extents_finish(&part->extents);
        if (part->extents.gap > whole->gap)
            whole->gap = part->extents.gap;
    }
    for (const struct byte_damage *part = list; part; part = part->next) {
        for (size_t k = 0; k < part->extents.count; k++) {
            const struct extent *extent = &part->extents.list[k];
            extents_add_run(whole, extent->first, extent->last, extent->count);
        }
    }
    extents_finish(whole);
}

void byte_damage_free(struct byte_damage *list)
{
    while (list) {
        struct byte_damage *next = list->next;
        free(list);
        list = next;
    }
}
