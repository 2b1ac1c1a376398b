/* Where a file's bytes differ from the right ones, whatever they stand for. */
#pragma once

#include "client/verify/extents.h"

/* One thread's part of a file. The parts of a file make a list, in the file's order. */
struct byte_damage {
    struct byte_damage *next;
    uint64_t start;
    struct extents extents; /* whose elements are the file's bytes */
};

/* The list's part that starts there. It is added if need be; NULL if memory is short. */
struct byte_damage *byte_damage_part(struct byte_damage **list, uint64_t start);
/* Offsets must rise. */
void byte_damage_measure(struct byte_damage *part, uint64_t offset, const uint8_t *expected,
                         const uint8_t *found, size_t length);
/* The extents of all the parts. They do not depend on where the file was divided. */
void byte_damage_join(struct byte_damage *list, struct extents *whole);
void byte_damage_free(struct byte_damage *list);
