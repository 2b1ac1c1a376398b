#include "kernels/quant/cache.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/quant/patches.h"

/* A key's low bits are its slot. The slot's high half is 1 + the key's other bits, or 0 while it
 * is unused. Its low half is the maximum's bits, or CLAIMED with the id of the claiming process. */
#define SLOT_BITS 20
#define MAX_SLOTS ((uint64_t)1 << SLOT_BITS)
#define MAX_KEYS ((uint64_t)1 << (SLOT_BITS + 31))
#define CLAIMED 0x80000000U

/* The least that a stream asks for at a time, in bytes of a plain tensor. */
#define LEAST_PIECE_BYTES 4096

/* Numbers the blocks that a slice touches along an axis, with few gaps. */
struct numbering {
    uint64_t first_block, spacing, count, stride;
};

/* Keys follow the order of the output, so blocks in use together have different slots. */
struct maxima_cache {
    size_t bytes;
    uint64_t sheet_stride;
    struct numbering rows, columns;
    _Atomic uint64_t slots[];
};

static struct numbering numbering_of(const struct ruler *ruler, bool has_split_pairs)
{
    const uint64_t last = ruler->start + (ruler->count - 1) * ruler->step + has_split_pairs;
    struct numbering numbering = {.first_block = ruler->start / ruler->per_block, .spacing = 1};
    if (ruler->step > ruler->per_block && !has_split_pairs)
        numbering.spacing = ruler->step / ruler->per_block;
    numbering.count = (last / ruler->per_block - numbering.first_block) / numbering.spacing + 1;
    return numbering;
}

/* A short block of one row, in row-major order, meets two pieces at most. */
static bool needs_cache(const struct plan *plan)
{
    const struct encoding *encoding = &plan->encoding;
    if (!encoding->is_used || encoding->packs_float4 || makes_scales(encoding) || plan->count == 0)
        return false;
    return plan->spec.column_major || encoding->block_rows > 1 || splits_pairs(encoding) ||
           encoding->block_columns > plan_elements_worth(plan, LEAST_PIECE_BYTES);
}

bool cache_attach(struct plan *plan, struct error *error)
{
    if (!needs_cache(plan))
        return true;
    const struct slicing slicing = slicing_of(plan);
    struct numbering rows = numbering_of(&slicing.rows, false);
    struct numbering columns = numbering_of(&slicing.columns, splits_pairs(&plan->encoding));
    const uint64_t keys = slicing.sheets * rows.count * columns.count;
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
    rows.stride = column_major ? slicing.sheets : columns.count;
    columns.stride = column_major ? slicing.sheets * rows.count : 1;
    cache->bytes = bytes;
    cache->sheet_stride = column_major ? 1 : rows.count * columns.count;
    cache->rows = rows;
    cache->columns = columns;
    plan->encoding.cache = cache;
    return true;
}

void cache_detach(struct plan *plan)
{
    if (plan->encoding.cache)
        job_refund(plan->encoding.cache->bytes);
    free(plan->encoding.cache);
    plan->encoding.cache = NULL;
}

static uint64_t key_along(const struct numbering *numbering, const struct side *side, uint64_t at)
{
    const uint64_t block = side->first_block + at * side->block_step - numbering->first_block;
    return (numbering->spacing > 1 ? block / numbering->spacing : block) * numbering->stride;
}

void cache_keys(const struct maxima_cache *cache, const struct patch *patch, uint64_t *keys)
{
    for (uint64_t sheet = 0; sheet < patch->sheets; sheet++) {
        for (uint64_t down = 0; down < patch->rows.blocks; down++) {
            const uint64_t band = (patch->first_sheet + sheet) * cache->sheet_stride +
                                  key_along(&cache->rows, &patch->rows, down);
            for (uint64_t across = 0; across < patch->columns.blocks; across++)
                *keys++ = band + key_along(&cache->columns, &patch->columns, across);
        }
    }
}

static uint64_t tag_of(uint64_t key)
{
    return ((key >> SLOT_BITS) + 1) << 32;
}

/* A claim by another process was made before a fork, by a thread that this process lacks. */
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
