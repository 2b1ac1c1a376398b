#include "client/disk/drain.h"

#include <stdalign.h>

bool drain(struct output *output, consumer_fn *consume, void *context, struct error *error)
{
    static alignas(64) uint8_t scratch[384 << 10];
    if (!output)
        return false;
    bool ok = true;
    while (ok && output->position < output->end) {
        struct span piece;
        ok = output_next(output, scratch, sizeof scratch, &piece, error) &&
             consume(context, piece.data, piece.length, error);
    }
    output_destroy(output);
    return ok;
}
