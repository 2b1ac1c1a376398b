/* Divides a range of a quantised output into block regions. */
#pragma once

#include "kernels/core/plan.h"
#include "kernels/quant/block_region.h"

/* Returns false to stop. */
typedef bool region_visitor(void *context, const struct block_region *region);

/* What becomes of the short blocks at a matrix's edges, and of the padding of swizzled scales. */
enum edges {
    EDGES_APART, /* short blocks have regions of their own, and padding has none */
    EDGES_JOINED /* both count as whole blocks, which the visitor must cut to the matrix */
};

/* Visits regions that together hold each of `count` elements from position `first` once. Places
 * count from `first`. `quant` is the plan's, or for float4 a copy with another width of block. */
bool each_region(const struct plan *plan, const struct quant_plan *quant, uint64_t first,
                 uint64_t count, enum edges edges, region_visitor *visit, void *context);
/* Divides a region into smaller ones of at most `max_blocks`, which is at least 1. */
bool each_tile(const struct block_region *region, uint64_t max_blocks, region_visitor *visit,
               void *context);

/* Evenly spaced outputs along one axis of a matrix. */
struct axis_range {
    uint64_t start, step, count;
    uint64_t per_block;  /* how many outputs a whole block has */
    uint64_t block_size; /* and how many values */
    uint64_t extent;     /* of the matrix, in values */
    enum edges edges;
};

/* The outputs that the plan's slice takes. */
struct slicing {
    uint64_t matrices;
    struct axis_range rows, columns;
};
struct slicing slicing_of(const struct plan *plan, const struct quant_plan *quant);

/* Some of a range's outputs, or some matrices. */
struct interval {
    uint64_t first, count;
};

/* Visits the regions of a rectangle. `common` has all their fields but `rows` and `columns`. */
bool each_region_of(const struct block_region *common, const struct slicing *slicing,
                    struct interval rows, struct interval columns, region_visitor *visit,
                    void *context);

/* swizzle.c: each_region for swizzled scales. */
bool each_swizzled_region(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                          region_visitor *visit, void *context);

/* The `k`th fastest of the source's axes that number the output's matrices. */
struct leading_axis {
    int axis;
    struct slice slice; /* what the output takes from it */
};
struct leading_axis leading_axis(const struct plan *plan, int k);

/* Of the whole source. */
static inline uint64_t matrix_count(const struct spec *spec)
{
    uint64_t matrices = 1;
    for (int axis = 0; axis < spec->rank - 2; axis++)
        matrices *= spec->shape[axis];
    return matrices;
}

/* Whether the two codes of a byte may come from different blocks. */
static inline bool splits_pairs(const struct quant_plan *quant)
{
    return quant->packs_pairs && quant->block_columns % 2 != 0;
}

static inline uint32_t block_values(const struct block_region *region)
{
    return region->rows.size * region->columns.size;
}

/* These are for a region of fewer than 2^32 values. */
static inline struct packed_blocks whole_blocks(const struct block_region *region)
{
    return (struct packed_blocks){
        .bands = (uint32_t)(region->matrices * region->rows.blocks),
        .height = region->rows.size,
        .across = (uint32_t)region->columns.blocks,
        .width = region->columns.size,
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
