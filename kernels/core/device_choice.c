#include "kernels/core/device_choice.h"

#include <stdio.h>

struct digits uuid_text(const uint8_t uuid[UUID_BYTES])
{
    struct digits digits;
    uuid_format(digits.text, uuid);
    return digits;
}

struct digits device_text(const struct device_choice *choice)
{
    if (choice->kind == DEVICE_AUTO)
        return (struct digits){"auto"};
    if (choice->kind == DEVICE_CPU)
        return (struct digits){"cpu"};
    if (choice->has_uuid)
        return uuid_text(choice->uuid);
    if (choice->ordinal == ANY_GPU)
        return (struct digits){"cuda"};
    struct digits digits;
    snprintf(digits.text, sizeof digits.text, "cuda:%d", choice->ordinal);
    return digits;
}
