/* Divides a range of an encoding's output into patches. */
#pragma once

#include "kernels/core/slice.h"
#include "kernels/quant/patch.h"

/* Returns false to stop. */
typedef bool patch_visitor(void *context, const struct patch *patch);

/* What becomes of the short blocks at a sheet's edges, and of the padding of swizzled scales. */
enum edges {
    EDGES_APART, /* short blocks have patches of their own, and padding has none */
    EDGES_JOINED /* both count as whole blocks, which the visitor must cut to the sheet */
};

/* Between them the patches hold each of `count` elements from position `first` once. Places count
 * from `first`. */
bool each_patch(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                patch_visitor *visit, void *context);
/* Divides a patch into smaller ones of at most `max_blocks`, which is at least 1. */
bool each_tile(const struct patch *patch, uint64_t max_blocks, patch_visitor *visit, void *context);

/* Evenly spaced outputs along one axis of a sheet. */
struct ruler {
    uint64_t start, step, count;
    uint64_t per_block;  /* how many outputs a whole block has */
    uint64_t block_size; /* and how many values */
    uint64_t extent;     /* of the sheet, in values */
    enum edges edges;
};

/* The outputs that the plan's slice takes. */
struct slicing {
    uint64_t sheets;
    struct ruler rows, columns;
};
struct slicing slicing_of(const struct plan *plan);

/* Some of a ruler's outputs, or some sheets. */
struct interval {
    uint64_t first, count;
};

/* The patches of a rectangle. `shared` has all that they have in common: all but their sides. */
bool each_patch_of(const struct patch *shared, const struct slicing *slicing, struct interval rows,
                   struct interval columns, patch_visitor *visit, void *context);

/* swizzle.c: each_patch for swizzled scales. */
bool each_swizzled_patch(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                         patch_visitor *visit, void *context);

/* Of the whole source. */
static inline uint64_t sheet_count(const struct spec *spec)
{
    uint64_t sheets = 1;
    for (int axis = 0; axis < spec->rank - 2; axis++)
        sheets *= spec->shape[axis];
    return sheets;
}

/* Whether the two codes of a byte may come from different blocks. */
static inline bool splits_pairs(const struct encoding *encoding)
{
    return encoding->packs_pairs && encoding->block_columns % 2 != 0;
}

static inline uint32_t block_values(const struct patch *patch)
{
    return patch->rows.size * patch->columns.size;
}

/* These are for a patch of fewer than 2^32 values. */
static inline struct packed_blocks whole_blocks(const struct patch *patch)
{
    return (struct packed_blocks){
        .bands = (uint32_t)(patch->sheets * patch->rows.blocks),
        .height = patch->rows.size,
        .across = (uint32_t)patch->columns.blocks,
        .width = patch->columns.size,
    };
}

static inline uint32_t block_count(struct packed_blocks blocks)
{
    return blocks.bands * blocks.across;
}

static inline uint32_t value_count(struct packed_blocks blocks)
{
    return block_count(blocks) * blocks.height * blocks.width;
}
