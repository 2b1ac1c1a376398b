#include "kernels/quant/patches.h"

#include "kernels/quant/source.h"

/* A tile of column-major output is about this many values wide, and as tall as it can be. */
#define NARROW_TILE_VALUES 64

/* Goes through the sides of an interval. The blocks at its ends may lack some of the ruler's
 * outputs, or be small, and then are sides by themselves. In the *body* between them, the pattern
 * of outputs repeats, so each block of the first period begins a side. */
struct sides {
    const struct ruler *ruler;
    uint64_t at, end;
    uint64_t body_first, body_end;
    uint64_t period, period_blocks;
};

static uint64_t position_of(const struct ruler *ruler, uint64_t output)
{
    return ruler->start + output * ruler->step;
}

static uint64_t size_of_block(const struct ruler *ruler, uint64_t block)
{
    return min_u64(ruler->block_size, ruler->extent - block * ruler->block_size);
}

/* How many outputs, from this one up to `end`, lie in its block. */
static uint64_t outputs_in_block(const struct ruler *ruler, uint64_t output, uint64_t end)
{
    const uint64_t room = ruler->per_block - position_of(ruler, output) % ruler->per_block;
    return min_u64(end - output, divide_up(room, ruler->step));
}

static struct sides sides_of(const struct ruler *ruler, struct interval interval)
{
    const uint64_t end = interval.first + interval.count;
    const uint64_t divisor = common_divisor(ruler->per_block, ruler->step);
    struct sides sides = {
        .ruler = ruler,
        .at = interval.first,
        .end = end,
        .body_first = interval.first,
        .body_end = end,
        .period = ruler->per_block / divisor,
        .period_blocks = ruler->step / divisor,
    };
    if (position_of(ruler, interval.first) % ruler->per_block >= ruler->step)
        sides.body_first += outputs_in_block(ruler, interval.first, end);
    const uint64_t last = position_of(ruler, end - 1), offset = last % ruler->per_block;
    const uint64_t size = size_of_block(ruler, last / ruler->per_block);
    const bool ends_early =
        offset + ruler->step < divide_up(size * ruler->per_block, ruler->block_size);
    const bool is_apart = size < ruler->block_size && ruler->edges == EDGES_APART;
    if (sides.body_first < end && (ends_early || is_apart))
        sides.body_end -= offset / ruler->step + 1;
    return sides;
}

static bool next_side(struct sides *sides, struct side *side)
{
    const struct ruler *ruler = sides->ruler;
    const uint64_t at = sides->at;
    if (at == sides->end)
        return false;
    const uint64_t block = position_of(ruler, at) / ruler->per_block;
    const uint64_t offset = position_of(ruler, at) % ruler->per_block;
    const uint64_t outputs = outputs_in_block(ruler, at, sides->end);
    const bool is_in_body = at >= sides->body_first && at < sides->body_end;
    const bool has_earlier = at > 0 && offset >= ruler->step;
    const bool has_later = outputs < outputs_in_block(ruler, at, ruler->count);
    *side = (struct side){
        .first_block = block,
        .block_step = sides->period_blocks,
        .blocks = is_in_body ? divide_up(sides->body_end - at, sides->period) : 1,
        .size = (uint32_t)size_of_block(ruler, block),
        .offset = (uint32_t)offset,
        .step = outputs > 1 ? (uint32_t)ruler->step : 1,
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

bool each_patch_of(const struct patch *shared, const struct slicing *slicing, struct interval rows,
                   struct interval columns, patch_visitor *visit, void *context)
{
    struct patch patch = *shared;
    struct sides down = sides_of(&slicing->rows, rows);
    while (next_side(&down, &patch.rows)) {
        struct sides across = sides_of(&slicing->columns, columns);
        while (next_side(&across, &patch.columns))
            if (!visit(context, &patch))
                return false;
    }
    return true;
}

static struct ruler ruler_of(const struct slice *slice, uint64_t extent, uint64_t block_size)
{
    return (struct ruler){
        .start = (uint64_t)slice->start,
        .step = (uint64_t)slice->step,
        .count = slice_length(slice),
        .per_block = block_size,
        .block_size = block_size,
        .extent = extent,
    };
}

/* Where pairs are split, the columns' ruler counts codes, and marks the first of each pair. */
struct slicing slicing_of(const struct plan *plan)
{
    static const struct slice only_row = {.stop = 1, .step = 1};
    const struct encoding *encoding = &plan->encoding;
    const struct slice *slices = plan->spec.slices;
    const int last = plan->whole_rank - 1;
    struct slicing slicing = {
        .sheets = 1,
        .rows = ruler_of(last > 0 ? &slices[last - 1] : &only_row, encoding->rows,
                         encoding->block_rows),
        .columns = ruler_of(&slices[last], encoding->columns, encoding->block_columns),
    };
    for (int axis = 0; axis < last - 1; axis++)
        slicing.sheets *= slice_length(&slices[axis]);
    if (makes_scales(encoding)) {
        slicing.rows.per_block = slicing.columns.per_block = 1;
    } else if (splits_pairs(encoding)) {
        slicing.columns.start *= 2;
        slicing.columns.step *= 2;
    } else if (encoding->packs_pairs) {
        slicing.columns.per_block /= 2;
    }
    return slicing;
}

/* Some of the output's sheets, rows and columns. */
struct box {
    struct interval sheets, rows, columns;
};

/* The largest box that begins at a position and holds at most `count` of those that follow. */
static struct box box_at(const struct slicing *slicing, bool column_major, uint64_t position,
                         uint64_t count)
{
    struct box box = {0};
    struct interval *axes[] = {&box.columns, &box.rows, &box.sheets}; /* fastest first */
    uint64_t extents[] = {slicing->columns.count, slicing->rows.count, slicing->sheets};
    if (column_major) {
        axes[0] = &box.sheets;
        axes[2] = &box.columns;
        extents[0] = slicing->sheets;
        extents[2] = slicing->columns.count;
    }
    for (size_t k = 0; k < COUNT_OF(axes); k++) {
        axes[k]->first = position % extents[k];
        axes[k]->count = min_u64(count, extents[k] - axes[k]->first);
        position /= extents[k];
        count = axes[k]->count == extents[k] ? count / extents[k] : 1;
    }
    return box;
}

static bool each_patch_in_box(const struct plan *plan, struct patch shared,
                              const struct slicing *slicing, const struct box *box,
                              patch_visitor *visit, void *context)
{
    shared.first_sheet = box->sheets.first;
    shared.sheets = box->sheets.count;
    if (!splits_pairs(&plan->encoding))
        return each_patch_of(&shared, slicing, box->rows, box->columns, visit, context);
    shared.half = HALF_LOW;
    if (!each_patch_of(&shared, slicing, box->rows, box->columns, visit, context))
        return false;
    struct slicing seconds = *slicing;
    seconds.columns.start++;
    shared.half = HALF_HIGH;
    return each_patch_of(&shared, &seconds, box->rows, box->columns, visit, context);
}

bool each_patch(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                patch_visitor *visit, void *context)
{
    if (plan->encoding.part == PART_SWIZZLED_SCALES)
        return each_swizzled_patch(plan, first, count, edges, visit, context);
    struct slicing slicing = slicing_of(plan);
    slicing.rows.edges = slicing.columns.edges = edges;
    const bool column_major = plan->spec.column_major;
    const uint64_t rows = slicing.rows.count, columns = slicing.columns.count;
    const struct patch shared = {
        .origin = -first,
        .sheet_stride = column_major ? 1 : rows * columns,
        .row_stride = column_major ? slicing.sheets : columns,
        .column_stride = column_major ? slicing.sheets * rows : 1,
    };
    const uint64_t reach = sheets_in_a_view(plan);
    while (count > 0) {
        struct box box = box_at(&slicing, column_major, first, count);
        const uint64_t done = box.sheets.count * box.rows.count * box.columns.count;
        for (uint64_t left = box.sheets.count; left > 0; left -= box.sheets.count) {
            box.sheets.count = min_u64(left, reach - box.sheets.first % reach);
            if (!each_patch_in_box(plan, shared, &slicing, &box, visit, context))
                return false;
            box.sheets.first += box.sheets.count;
        }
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
    uint64_t sheets, down, across;
};

/* A tile is long in the direction that the output runs. */
static struct tile_size tile_size_for(const struct patch *patch, uint64_t max_blocks)
{
    struct tile_size size = {.across = min_u64(patch->columns.blocks, max_blocks)};
    if (patch->column_stride <= 1) {
        size.down = min_u64(patch->rows.blocks, max_blocks / size.across);
        size.sheets = min_u64(patch->sheets, max_blocks / (size.across * size.down));
        return size;
    }
    const uint64_t narrow =
        min_u64(size.across, divide_up(NARROW_TILE_VALUES, patch->columns.size));
    size.sheets = min_u64(patch->sheets, max_blocks / narrow);
    size.down = min_u64(patch->rows.blocks, max_blocks / (narrow * size.sheets));
    size.across = min_u64(size.across, max_blocks / (size.sheets * size.down));
    return size;
}

bool each_tile(const struct patch *patch, uint64_t max_blocks, patch_visitor *visit, void *context)
{
    const struct tile_size size = tile_size_for(patch, max_blocks);
    struct patch tile = *patch;
    for (uint64_t sheet = 0; sheet < patch->sheets; sheet += size.sheets) {
        tile.first_sheet = patch->first_sheet + sheet;
        tile.sheets = min_u64(size.sheets, patch->sheets - sheet);
        for (uint64_t down = 0; down < patch->rows.blocks; down += size.down) {
            tile.rows = part_of_side(patch->rows, down, size.down);
            for (uint64_t across = 0; across < patch->columns.blocks; across += size.across) {
                tile.columns = part_of_side(patch->columns, across, size.across);
                if (!visit(context, &tile))
                    return false;
            }
        }
    }
    return true;
}
