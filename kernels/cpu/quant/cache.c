/* The greatest magnitudes of the blocks that a tensor has lately measured.
 *
 * A tall block, a long row or any block of column-major output has outputs in many reads of a
 * stream. The first thread to need such a block *claims* it, measures it and publishes the result,
 * while the others wait. The cache takes no lock, so a fork cannot leave one held. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/quant/encoder.h"

/* A key's low bits are its slot. The slot's high half is 1 + the key's other bits, or 0 while it
 * is unused. Its low half is the maximum's bits, or CLAIMED with the id of the claiming process. */
#define SLOT_BITS 20
#define MAX_SLOTS ((uint64_t)1 << SLOT_BITS)
#define MAX_KEYS ((uint64_t)1 << (SLOT_BITS + 31))
#define CLAIMED 0x80000000U

/* The least that a stream asks for at a time, in bytes of a plain tensor. */
#define LEAST_READ_BYTES 4096

/* Numbers the blocks that a slice touches along an axis, with few gaps. */
struct numbering {
    uint64_t first_block, spacing, count, stride;
};

/* Keys follow the order of the output, so blocks in use together have different slots. */
struct maxima_cache {
    size_t bytes;
    uint64_t matrix_stride;
    struct numbering rows, columns;
    _Atomic uint64_t slots[];
};

static struct numbering numbering_of(const struct axis_range *range, bool has_split_pairs)
{
    const uint64_t last = range->start + (range->count - 1) * range->step + has_split_pairs;
    struct numbering numbering = {.first_block = range->start / range->per_block, .spacing = 1};
    if (range->step > range->per_block && !has_split_pairs)
        numbering.spacing = range->step / range->per_block;
    numbering.count = (last / range->per_block - numbering.first_block) / numbering.spacing + 1;
    return numbering;
}

/* A short block of one row, in row-major order, lies in two reads at most. */
static bool needs_cache(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    if (!quant->is_used || quant->packs_float4 || makes_scales(quant) || plan->count == 0)
        return false;
    return plan->spec.column_major || quant->block_rows > 1 || splits_pairs(quant) ||
           quant->block_columns > plan_elements_worth(plan, LEAST_READ_BYTES);
}

bool cache_attach(struct plan *plan, struct error *error)
{
    if (!needs_cache(plan))
        return true;
    const struct slicing slicing = slicing_of(plan, &plan->quant);
    struct numbering rows = numbering_of(&slicing.rows, false);
    struct numbering columns = numbering_of(&slicing.columns, splits_pairs(&plan->quant));
    const uint64_t keys = slicing.matrices * rows.count * columns.count;
    if (keys > MAX_KEYS) /* far more than could ever be streamed */
        return true;

    const size_t bytes = sizeof(struct maxima_cache) + min_u64(keys, MAX_SLOTS) * sizeof(uint64_t);
    if (!job_charge(bytes, error))
        return false;
    struct maxima_cache *cache = calloc(1, bytes);
    if (!cache) {
        job_refund(bytes);
        return fail_memory(error);
    }
    const bool column_major = plan->spec.column_major;
    rows.stride = column_major ? slicing.matrices : columns.count;
    columns.stride = column_major ? slicing.matrices * rows.count : 1;
    cache->bytes = bytes;
    cache->matrix_stride = column_major ? 1 : rows.count * columns.count;
    cache->rows = rows;
    cache->columns = columns;
    plan->quant.cache = cache;
    return true;
}

void cache_detach(struct plan *plan)
{
    if (plan->quant.cache)
        job_refund(plan->quant.cache->bytes);
    free(plan->quant.cache);
    plan->quant.cache = NULL;
}

static uint64_t key_along(const struct numbering *numbering, const struct side *side, uint64_t at)
{
    const uint64_t block = side->first_block + at * side->block_step - numbering->first_block;
    return (numbering->spacing > 1 ? block / numbering->spacing : block) * numbering->stride;
}

void cache_keys(const struct maxima_cache *cache, const struct block_region *region, uint64_t *keys)
{
    for (uint64_t matrix = 0; matrix < region->matrices; matrix++) {
        for (uint64_t down = 0; down < region->rows.blocks; down++) {
            const uint64_t band = (region->first_matrix + matrix) * cache->matrix_stride +
                                  key_along(&cache->rows, &region->rows, down);
            for (uint64_t across = 0; across < region->columns.blocks; across++)
                *keys++ = band + key_along(&cache->columns, &region->columns, across);
        }
    }
}

static uint64_t tag_of(uint64_t key)
{
    return ((key >> SLOT_BITS) + 1) << 32;
}

/* Another process's claim is taken over: it dates from before a fork, and its thread is gone. */
enum lookup cache_look_up(struct maxima_cache *cache, uint64_t key, uint32_t process,
                          float *maximum)
{
    _Atomic uint64_t *slot = &cache->slots[key % MAX_SLOTS];
    const uint32_t claim = CLAIMED | process;
    uint64_t found = atomic_load_explicit(slot, memory_order_relaxed);
    const uint32_t bits = (uint32_t)found;
    if (found - bits == tag_of(key) && !(bits & CLAIMED)) {
        memcpy(maximum, &bits, sizeof bits);
        return LOOKUP_FOUND;
    }
    if (bits != claim && atomic_compare_exchange_strong(slot, &found, tag_of(key) | claim))
        return LOOKUP_CLAIMED;
    return LOOKUP_BUSY;
}

void cache_publish(struct maxima_cache *cache, uint64_t key, float maximum)
{
    uint32_t bits = 0;
    memcpy(&bits, &maximum, sizeof bits);
    atomic_store_explicit(&cache->slots[key % MAX_SLOTS], tag_of(key) | bits, memory_order_relaxed);
}
