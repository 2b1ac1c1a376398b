/* Runs a fill without Python's lock, in pieces between which Python's signal handlers run. */
#pragma once

#include "client/python/native/destination.h"
#include "kernels/core/layout.h"

/* Where the work on a GPU is queued. */
struct queue {
    void *stream; /* a cudaStream_t */
    bool waits;   /* the array's owner does not watch this stream, so the fill waits for it */
};

/* Sets an exception if it fails, or if a signal handler raised one. */
bool fill_in_pieces(const struct plan *plan, const struct layout *layout,
                    const struct destination *destination, const struct queue *queue);
