/* Scales that one part of a quantised source has found, kept for its other parts.
 *
 * A checkpoint has a weight's codes and its scales in different places, often read by different
 * requests, and each would compute the whole source. So their tensors share a *table* of scales.
 * A table outlives its tensors, until the store needs the space. Having none only costs time. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "kernels/core/plan.h"
#include "kernels/quant/block_region.h"

#define SCALE_STORE_BYTES ((size_t)64 << 20)

/* Safe from any thread. Not for use across a fork. */
struct scale_store {
    pthread_mutex_t lock;
    void *tables;                   /* a tsearch tree */
    TAILQ_HEAD(, scale_table) idle; /* the tables that no tensor has, least recently used first */
    size_t bytes, idle_bytes;
};

void scale_store_init(struct scale_store *store);
/* Its tables are released first. */
void scale_store_destroy(struct scale_store *store);

/* Whether the plan's blocks follow each other, and are neither too few nor too many for a table. */
bool scale_table_suits(const struct plan *plan);
/* The table of a plan that suits one, or NULL if there is no space. `source` must tell apart any
 * two plans whose scales differ, but for their slices of the last two axes. */
struct scale_table *scale_table_acquire(struct scale_store *store, const struct plan *plan,
                                        const char *source);
void scale_table_release(struct scale_table *table); /* accepts NULL */

/* `scales` has a word for each of the region's blocks, as struct block_scale has its `bits`. */
void scale_table_put(struct scale_table *table, const struct block_region *region,
                     const float *scales);
/* False unless the table has them all. */
bool scale_table_get(const struct scale_table *table, const struct block_region *region,
                     float *scales);
