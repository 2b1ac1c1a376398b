#include "client/verify/findings.h"

#include <stdarg.h>
#include <string.h>

void mismatch(struct findings *findings, const char *kind, const char *tensor, const char *format,
              ...)
{
    char message[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    findings->style->fault(findings, kind, tensor, message);
    findings->printed++;
    findings->mismatch = true;
}

void file_mismatch(struct findings *findings, const struct file_fault *fault, const char *format,
                   ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    findings->file = fault->path;
    findings->style->file_fault(findings, fault, message);
    findings->file = NULL;
    findings->printed++;
    findings->mismatch = true;
}

void file_unreadable(struct findings *findings, const char *path, int cause)
{
    file_mismatch(findings, &(struct file_fault){.kind = "unreadable", .path = path},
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
