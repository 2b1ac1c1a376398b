#include "kernels/quant/regions.h"

/* A tile of column-major output is about this many values wide, and as tall as it can be. */
#define NARROW_TILE_VALUES 64

/* Splits an interval of outputs into sides. A block at either end is a side by itself if it is
 * short or lacks some outputs. In the *body* between the ends, the pattern of outputs repeats with
 * a period, and each block of the first period begins a side. */
struct side_iterator {
    const struct axis_range *range;
    uint64_t at, end;
    uint64_t body_first, body_end;
    uint64_t period, period_blocks;
};

static uint64_t position_of(const struct axis_range *range, uint64_t output)
{
    return range->start + output * range->step;
}

static uint64_t size_of_block(const struct axis_range *range, uint64_t block)
{
    return min_u64(range->block_size, range->extent - block * range->block_size);
}

/* How many outputs, from this one up to `end`, lie in its block. */
static uint64_t outputs_in_block(const struct axis_range *range, uint64_t output, uint64_t end)
{
    const uint64_t left = range->per_block - position_of(range, output) % range->per_block;
    return min_u64(end - output, divide_up(left, range->step));
}

static struct side_iterator sides_of(const struct axis_range *range, struct interval interval)
{
    const uint64_t end = interval.first + interval.count;
    const uint64_t divisor = common_divisor(range->per_block, range->step);
    struct side_iterator sides = {
        .range = range,
        .at = interval.first,
        .end = end,
        .body_first = interval.first,
        .body_end = end,
        .period = range->per_block / divisor,
        .period_blocks = range->step / divisor,
    };
    if (position_of(range, interval.first) % range->per_block >= range->step)
        sides.body_first += outputs_in_block(range, interval.first, end);
    const uint64_t last = position_of(range, end - 1), offset = last % range->per_block;
    const uint64_t size = size_of_block(range, last / range->per_block);
    const bool ends_early =
        offset + range->step < divide_up(size * range->per_block, range->block_size);
    const bool is_apart = size < range->block_size && range->edges == EDGES_APART;
    if (sides.body_first < end && (ends_early || is_apart))
        sides.body_end -= offset / range->step + 1;
    return sides;
}

static bool next_side(struct side_iterator *sides, struct side *side)
{
    const struct axis_range *range = sides->range;
    const uint64_t at = sides->at;
    if (at == sides->end)
        return false;
    const uint64_t block = position_of(range, at) / range->per_block;
    const uint64_t offset = position_of(range, at) % range->per_block;
    const uint64_t outputs = outputs_in_block(range, at, sides->end);
    const bool is_in_body = at >= sides->body_first && at < sides->body_end;
    const bool has_earlier = at > 0 && offset >= range->step;
    const bool has_later = outputs < outputs_in_block(range, at, range->count);
    *side = (struct side){
        .first_block = block,
        .block_step = sides->period_blocks,
        .blocks = is_in_body ? divide_up(sides->body_end - at, sides->period) : 1,
        .size = (uint32_t)size_of_block(range, block),
        .offset = (uint32_t)offset,
        .step = outputs > 1 ? (uint32_t)range->step : 1,
        .outputs = (uint32_t)outputs,
        .first_output = at,
        .output_step = sides->period,
        .is_cut = has_earlier || has_later,
    };
    sides->at += outputs;
    if (is_in_body && sides->at >= sides->body_first + sides->period)
        sides->at = sides->body_end;
    return true;
}

bool each_region_of(const struct block_region *common, const struct slicing *slicing,
                    struct interval rows, struct interval columns, region_visitor *visit,
                    void *context)
{
    struct block_region region = *common;
    struct side_iterator down = sides_of(&slicing->rows, rows);
    while (next_side(&down, &region.rows)) {
        struct side_iterator across = sides_of(&slicing->columns, columns);
        while (next_side(&across, &region.columns))
            if (!visit(context, &region))
                return false;
    }
    return true;
}

static struct axis_range range_of(const struct slice *slice, uint64_t extent, uint64_t block_size)
{
    return (struct axis_range){
        .start = (uint64_t)slice->start,
        .step = (uint64_t)slice->step,
        .count = slice_length(slice),
        .per_block = block_size,
        .block_size = block_size,
        .extent = extent,
    };
}

/* Where pairs are split, the columns' range counts codes, and marks the first of each pair. */
struct slicing slicing_of(const struct plan *plan, const struct quant_plan *quant)
{
    static const struct slice only_row = {.stop = 1, .step = 1};
    const struct slice *slices = plan->spec.slices;
    const int last = plan->whole_rank - 1;
    struct slicing slicing = {
        .matrices = 1,
        .rows = range_of(last > 0 ? &slices[last - 1] : &only_row, quant->rows, quant->block_rows),
        .columns = range_of(&slices[last], quant->columns, quant->block_columns),
    };
    for (int axis = 0; axis < last - 1; axis++)
        slicing.matrices *= slice_length(&slices[axis]);
    if (makes_scales(quant)) {
        slicing.rows.per_block = slicing.columns.per_block = 1;
    } else if (splits_pairs(quant)) {
        slicing.columns.start *= 2;
        slicing.columns.step *= 2;
    } else if (quant->packs_pairs) {
        slicing.columns.per_block /= 2;
    }
    return slicing;
}

/* The slice of swizzled scales is of the flat part, so they have all of the source's matrices. */
struct leading_axis leading_axis(const struct plan *plan, int k)
{
    const struct spec *spec = &plan->spec;
    const bool is_sliced = plan->quant.part != PART_SWIZZLED_SCALES;
    const int axis = is_sliced && spec->column_major ? k : spec->rank - 3 - k;
    const struct slice all = {.stop = (int64_t)spec->shape[axis], .step = 1};
    return (struct leading_axis){.axis = axis, .slice = is_sliced ? spec->slices[axis] : all};
}

/* Some of the output's matrices, rows and columns. */
struct box {
    struct interval matrices, rows, columns;
};

/* The largest box that begins at a position and holds at most `count` of those that follow. */
static struct box box_at(const struct slicing *slicing, bool column_major, uint64_t position,
                         uint64_t count)
{
    struct box box = {0};
    struct interval *axes[] = {&box.columns, &box.rows, &box.matrices}; /* fastest first */
    uint64_t extents[] = {slicing->columns.count, slicing->rows.count, slicing->matrices};
    if (column_major) {
        axes[0] = &box.matrices;
        axes[2] = &box.columns;
        extents[0] = slicing->matrices;
        extents[2] = slicing->columns.count;
    }
    for (size_t k = 0; k < COUNT_OF(axes); k++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): with a position, no axis is empty */
        axes[k]->first = position % extents[k];
        axes[k]->count = min_u64(count, extents[k] - axes[k]->first);
        position /= extents[k];
        count = axes[k]->count == extents[k] ? count / extents[k] : 1;
    }
    return box;
}

static bool each_region_in_box(const struct quant_plan *quant, struct block_region common,
                               const struct slicing *slicing, const struct box *box,
                               region_visitor *visit, void *context)
{
    common.first_matrix = box->matrices.first;
    common.matrices = box->matrices.count;
    if (!splits_pairs(quant))
        return each_region_of(&common, slicing, box->rows, box->columns, visit, context);
    common.half = HALF_LOW;
    if (!each_region_of(&common, slicing, box->rows, box->columns, visit, context))
        return false;
    struct slicing seconds = *slicing;
    seconds.columns.start++;
    common.half = HALF_HIGH;
    return each_region_of(&common, &seconds, box->rows, box->columns, visit, context);
}

bool each_region(const struct plan *plan, const struct quant_plan *quant, uint64_t first,
                 uint64_t count, enum edges edges, region_visitor *visit, void *context)
{
    if (quant->part == PART_SWIZZLED_SCALES)
        return each_swizzled_region(plan, first, count, edges, visit, context);
    struct slicing slicing = slicing_of(plan, quant);
    slicing.rows.edges = slicing.columns.edges = edges;
    const bool column_major = plan->spec.column_major;
    const uint64_t rows = slicing.rows.count, columns = slicing.columns.count;
    const struct block_region common = {
        .origin = -first,
        .matrix_stride = column_major ? 1 : rows * columns,
        .row_stride = column_major ? slicing.matrices : columns,
        .column_stride = column_major ? slicing.matrices * rows : 1,
    };
    while (count > 0) {
        const struct box box = box_at(&slicing, column_major, first, count);
        if (!each_region_in_box(quant, common, &slicing, &box, visit, context))
            return false;
        const uint64_t done = box.matrices.count * box.rows.count * box.columns.count;
        first += done;
        count -= done;
    }
    return true;
}

/* Up to `most` of a side's blocks, after the first `skipped`. */
static struct side part_of_side(struct side side, uint64_t skipped, uint64_t most)
{
    side.first_block += skipped * side.block_step;
    side.first_output += skipped * side.output_step;
    side.blocks = min_u64(most, side.blocks - skipped);
    return side;
}

struct tile_size {
    uint64_t matrices, down, across;
};

/* A tile is long in the direction that the output runs. */
static struct tile_size tile_size_for(const struct block_region *region, uint64_t max_blocks)
{
    struct tile_size size = {.across = min_u64(region->columns.blocks, max_blocks)};
    if (region->column_stride <= 1) {
        size.down = min_u64(region->rows.blocks, max_blocks / size.across);
        size.matrices = min_u64(region->matrices, max_blocks / (size.across * size.down));
        return size;
    }
    const uint64_t narrow =
        min_u64(size.across, divide_up(NARROW_TILE_VALUES, region->columns.size));
    size.matrices = min_u64(region->matrices, max_blocks / narrow);
    size.down = min_u64(region->rows.blocks, max_blocks / (narrow * size.matrices));
    size.across = min_u64(size.across, max_blocks / (size.matrices * size.down));
    return size;
}

bool each_tile(const struct block_region *region, uint64_t max_blocks, region_visitor *visit,
               void *context)
{
    const struct tile_size size = tile_size_for(region, max_blocks);
    struct block_region tile = *region;
    for (uint64_t matrix = 0; matrix < region->matrices; matrix += size.matrices) {
        tile.first_matrix = region->first_matrix + matrix;
        tile.matrices = min_u64(size.matrices, region->matrices - matrix);
        for (uint64_t down = 0; down < region->rows.blocks; down += size.down) {
            tile.rows = part_of_side(region->rows, down, size.down);
            for (uint64_t across = 0; across < region->columns.blocks; across += size.across) {
                tile.columns = part_of_side(region->columns, across, size.across);
                if (!visit(context, &tile))
                    return false;
            }
        }
    }
    return true;
}
