/* The device that a spec or a flag asks for. device.c has the functions. */
#pragma once

#include "kernels/base/digits.h"
#include "kernels/base/uuid.h"

enum device_kind {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA
};

#define ANY_GPU (-1)

struct device_choice {
    enum device_kind kind;
    int ordinal; /* of a CUDA device, or ANY_GPU; a UUID stands in its place */
    bool has_uuid;
    uint8_t uuid[UUID_BYTES];
};

/* Whether the choice is of one GPU in particular. */
static inline bool names_one_gpu(const struct device_choice *choice)
{
    return choice->kind == DEVICE_CUDA && (choice->has_uuid || choice->ordinal != ANY_GPU);
}

/* As nvidia-smi prints it: GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx. */
struct digits uuid_text(const uint8_t uuid[UUID_BYTES]);
/* As the key `device` spells it. */
struct digits device_text(const struct device_choice *choice);
