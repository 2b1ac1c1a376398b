#include "proto/formats/stored_format.h"

#include "proto/formats/npy_read.h"
#include "proto/formats/safetensors_read.h"

enum format stored_format(struct text prefix)
{
    if (npy_begins(prefix))
        return FORMAT_NPY;
    if (safetensors_begins(prefix))
        return FORMAT_SAFETENSORS;
    return FORMAT_RAW;
}

bool stored_header_length(enum format format, struct text prefix, size_t *length,
                          struct error *error)
{
    if (format == FORMAT_NPY)
        return npy_header_length(prefix, length, error);
    return safetensors_header_length(prefix, length, error);
}
