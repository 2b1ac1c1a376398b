#include "kernels/cpu/quant/scale_table.h"

#include <search.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/quant/regions.h"

#define LEAST_VALUES ((uint64_t)1 << 16) /* fewer take no longer than planning them */

/* The blocks that a slice touches. */
struct touched_blocks {
    struct interval rows, columns; /* of each matrix */
    uint64_t count;                /* in all matrices */
};

struct table_key {
    const char *source;
    struct touched_blocks blocks;
};

struct scale_table {
    struct table_key key; /* first, so that a key leads to its table */
    struct scale_store *store;
    size_t bytes;
    unsigned users;
    TAILQ_ENTRY(scale_table) link;
    unsigned entry_bytes;
    /* Row-major entries, and then the key's text. An entry is 1 + a scale's bits, or 0 while the
     * scale is unknown. Threads that race to set an entry write the same. */
    _Atomic uint32_t entries[];
};

static struct interval blocks_along(const struct axis_range *range)
{
    const uint64_t first = range->start / range->per_block;
    const uint64_t last = (range->start + range->count - 1) / range->per_block;
    return (struct interval){.first = first, .count = last - first + 1};
}

static struct touched_blocks blocks_of(const struct slicing *slicing)
{
    const struct interval rows = blocks_along(&slicing->rows);
    const struct interval columns = blocks_along(&slicing->columns);
    return (struct touched_blocks){
        .rows = rows, .columns = columns, .count = slicing->matrices * rows.count * columns.count};
}

bool scale_table_suits(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    if (!quant->is_used || quant->packs_float4 || quant->part == PART_SWIZZLED_SCALES ||
        splits_pairs(quant) || plan->spec.column_major || plan->count == 0)
        return false;
    const struct slicing slicing = slicing_of(plan, quant);
    if (slicing.rows.step > 1 || slicing.columns.step > 1)
        return false;
    const uint64_t blocks = blocks_of(&slicing).count;
    return blocks <= SCALE_STORE_BYTES && /* so that no product with it overflows */
           blocks * quant->block_rows * quant->block_columns >= LEAST_VALUES;
}

/* The store */

static int compare_keys(const void *left, const void *right)
{
    const struct table_key *a = left, *b = right;
    const int order = memcmp(&a->blocks, &b->blocks, sizeof a->blocks);
    return order != 0 ? order : strcmp(a->source, b->source);
}

/* The next three are called with the lock held. */

static void remove_from_idle(struct scale_table *table)
{
    TAILQ_REMOVE(&table->store->idle, table, link);
    table->store->idle_bytes -= table->bytes;
}

static void evict_oldest(struct scale_store *store)
{
    struct scale_table *table = TAILQ_FIRST(&store->idle);
    remove_from_idle(table);
    tdelete(table, &store->tables, compare_keys);
    store->bytes -= table->bytes;
    munmap(table, table->bytes);
}

/* A table is mapped, so that a short read touches little of it, and eviction gives it all back. */
static struct scale_table *add_table(struct scale_store *store, const struct table_key *key,
                                     unsigned entry_bytes)
{
    const size_t text_bytes = strlen(key->source) + 1;
    const size_t text_start = sizeof(struct scale_table) + key->blocks.count * entry_bytes;
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    const size_t bytes = divide_up(text_start + text_bytes, page_bytes) * page_bytes;
    if (store->bytes - store->idle_bytes + bytes > SCALE_STORE_BYTES)
        return NULL;
    while (store->bytes + bytes > SCALE_STORE_BYTES)
        evict_oldest(store);
    struct scale_table *table =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return NULL;
    table->key.source = memcpy((char *)table + text_start, key->source, text_bytes);
    table->key.blocks = key->blocks;
    table->store = store;
    table->bytes = bytes;
    table->entry_bytes = entry_bytes;
    if (!tsearch(table, &store->tables, compare_keys)) {
        munmap(table, bytes);
        return NULL;
    }
    store->bytes += bytes;
    return table;
}

void scale_store_init(struct scale_store *store)
{
    *store = (struct scale_store){.lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&store->idle);
}

void scale_store_destroy(struct scale_store *store)
{
    while (store->idle_bytes > 0)
        evict_oldest(store);
}

struct scale_table *scale_table_acquire(struct scale_store *store, const struct plan *plan,
                                        const char *source)
{
    const struct quant_plan *quant = &plan->quant;
    const struct slicing slicing = slicing_of(plan, quant);
    const struct table_key key = {.source = source, .blocks = blocks_of(&slicing)};
    const unsigned entry_bytes =
        quant->scheme.rule == SCALE_SOURCE ? source_bytes(quant->scale_type) : 1;

    pthread_mutex_lock(&store->lock);
    struct scale_table **found = tfind(&key, &store->tables, compare_keys);
    struct scale_table *table = found ? *found : add_table(store, &key, entry_bytes);
    if (found && table->users == 0)
        remove_from_idle(table);
    if (table)
        table->users++;
    pthread_mutex_unlock(&store->lock);
    return table;
}

void scale_table_release(struct scale_table *table)
{
    if (!table)
        return;
    struct scale_store *store = table->store;
    pthread_mutex_lock(&store->lock);
    if (--table->users == 0) {
        TAILQ_INSERT_TAIL(&store->idle, table, link);
        store->idle_bytes += table->bytes;
    }
    pthread_mutex_unlock(&store->lock);
}

/* The entries */

/* The entry of the first block in one of a region's bands. */
static size_t band_start(const struct scale_table *table, const struct block_region *region,
                         uint64_t band)
{
    const struct interval rows = table->key.blocks.rows, columns = table->key.blocks.columns;
    const uint64_t matrix = region->first_matrix + band / region->rows.blocks;
    const uint64_t row = region->rows.first_block + band % region->rows.blocks - rows.first;
    return (matrix * rows.count + row) * columns.count + region->columns.first_block -
           columns.first;
}

static void store_entry(void *entries, unsigned entry_bytes, size_t at, uint32_t entry)
{
    if (entry_bytes == 1)
        atomic_store_explicit((_Atomic uint8_t *)entries + at, (uint8_t)entry,
                              memory_order_relaxed);
    else if (entry_bytes == 2)
        atomic_store_explicit((_Atomic uint16_t *)entries + at, (uint16_t)entry,
                              memory_order_relaxed);
    else
        atomic_store_explicit((_Atomic uint32_t *)entries + at, entry, memory_order_relaxed);
}

static uint32_t load_entry(const void *entries, unsigned entry_bytes, size_t at)
{
    if (entry_bytes == 1)
        return atomic_load_explicit((const _Atomic uint8_t *)entries + at, memory_order_relaxed);
    if (entry_bytes == 2)
        return atomic_load_explicit((const _Atomic uint16_t *)entries + at, memory_order_relaxed);
    return atomic_load_explicit((const _Atomic uint32_t *)entries + at, memory_order_relaxed);
}

void scale_table_put(struct scale_table *table, const struct block_region *region,
                     const float *scales)
{
    const struct packed_blocks blocks = whole_blocks(region);
    const unsigned entry_bytes = table->entry_bytes;
    for (uint32_t band = 0; band < blocks.bands; band++) {
        const size_t start = band_start(table, region, band);
        for (size_t at = start; at < start + blocks.across; at++) {
            uint32_t bits = 0;
            memcpy(&bits, scales++, sizeof bits);
            store_entry(table->entries, entry_bytes, at, bits + 1);
        }
    }
}

bool scale_table_get(const struct scale_table *table, const struct block_region *region,
                     float *scales)
{
    const struct packed_blocks blocks = whole_blocks(region);
    const unsigned entry_bytes = table->entry_bytes;
    for (uint32_t band = 0; band < blocks.bands; band++) {
        const size_t start = band_start(table, region, band);
        for (size_t at = start; at < start + blocks.across; at++) {
            const uint32_t entry = load_entry(table->entries, entry_bytes, at);
            if (entry == 0)
                return false;
            memcpy(scales++, &(uint32_t){entry - 1}, sizeof entry);
        }
    }
    return true;
}
