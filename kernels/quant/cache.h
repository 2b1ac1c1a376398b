/* The greatest magnitudes of the blocks that a tensor has lately measured.
 *
 * A stream is made in pieces, and a tall block, a long row or any block of column-major output has
 * outputs in many of them. The first thread to need such a block *claims* it, measures it and
 * publishes the result, which the others wait for. It takes no lock, so a fork cannot leave one
 * held. */
#pragma once

#include "kernels/core/plan.h"
#include "kernels/quant/patch.h"

/* Gives a plan its cache, if it has use for one. Copies of the plan only borrow it. */
bool cache_attach(struct plan *plan, struct error *error);
void cache_detach(struct plan *plan);

/* Names each of a patch's blocks, in row-major order. */
void cache_keys(const struct maxima_cache *cache, const struct patch *patch, uint64_t *keys);

enum lookup {
    LOOKUP_FOUND,   /* *maximum is set */
    LOOKUP_CLAIMED, /* measure it, and publish that before waiting for any other */
    LOOKUP_BUSY,    /* another thread is measuring it, or a block that has the same slot */
};

/* `process` is the caller's process id. */
enum lookup cache_look_up(struct maxima_cache *cache, uint64_t key, uint32_t process,
                          float *maximum);
void cache_publish(struct maxima_cache *cache, uint64_t key, float maximum);
