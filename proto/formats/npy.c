#include "proto/formats/npy.h"

/* Version 1: the magic, the version, and the length of the text in 2 bytes. */
#define MAGIC "\x93NUMPY"
#define TEXT_START_V1 10

bool npy_write(const struct plan *plan, struct buffer *header, struct error *error)
{
    char text[sizeof(struct shape_text) + 80];
    int length =
        snprintf(text, sizeof text, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s%s), }",
                 plan->dtype->npy, plan->spec.column_major ? "True" : "False",
                 shape_text(plan->shape, plan->rank, ", ").text, plan->rank == 1 ? "," : "");
    /* Spaces and a newline pad the header to a multiple of 64 bytes. */
    int padded = (TEXT_START_V1 + length + 1 + 63) / 64 * 64 - TEXT_START_V1;
    if (!buffer_open_short(header, error))
        return false;
    fprintf(header->file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xff, padded >> 8, padded - 1,
            text);
    return buffer_finish(header, error);
}
