#include "client/verify/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "client/disk/progress.h"

void findings_fault(struct findings *findings, const struct fault *fault, const char *format, ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    progress_erase();
    findings->style->fault(findings, fault, message);
    findings->printed++;
    findings->mismatch = true;
}

void file_unreadable(struct findings *findings, const char *path, int cause)
{
    findings_fault(findings, &(struct fault){.kind = "unreadable", .path = path},
                   "cannot be read: %s", strerror(cause));
    findings->unreadable++;
}

void findings_add(struct findings *findings, const char *tensor, const struct damage *damage)
{
    findings->tensors++;
    findings->elements += damage->elements;
    findings->differing += damage->differing;
    findings->tolerated += damage->tolerated;
    if (damage->differing > 0 || damage->tolerated > 0) {
        findings->style->damage(findings, tensor, damage);
        findings->printed++;
    }
}

bool findings_differ(const struct findings *findings)
{
    return findings->mismatch || findings->differing > 0;
}

struct digits element_bits(const struct dtype *dtype, const uint8_t *element)
{
    struct digits bits = {"0x"};
    for (size_t k = 0; k < dtype->size; k++)
        snprintf(bits.text + 2 + 2 * k, 3, "%02x", element[dtype->size - 1 - k]);
    return bits;
}

uint64_t damage_offset(const struct damage *damage, uint64_t index)
{
    return damage->offset + index * damage->plan->dtype->size;
}

struct shape_text damage_coordinates(const struct damage *damage, uint64_t index)
{
    uint64_t coordinates[MAX_RANK];
    coordinates_of(damage->plan, index, coordinates);
    return shape_text(coordinates, damage->plan->rank, ", ");
}

struct shape_text location_coordinates(const struct file_location *location)
{
    uint64_t coordinates[MAX_RANK], index = location->element;
    for (int axis = location->rank - 1; axis >= 0; axis--) {
        coordinates[axis] = index % location->shape[axis];
        index /= location->shape[axis];
    }
    return shape_text(coordinates, location->rank, ", ");
}
