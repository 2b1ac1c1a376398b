/* The regions of swizzled scales. That part is flat, and a slice of it is no rectangle of the
 * scales. A *tile* is 128 rows by 4 columns of them, and a *band* a row of tiles. Each matrix has
 * tiles of its own. */
#include "kernels/quant/regions.h"

struct swizzle {
    struct slicing scales; /* all of them */
    uint64_t tiles_across, matrix_tiles;
    uint64_t first_index, step; /* in the flat part, of the elements being written */
    region_visitor *visit;
    void *context;
};

static struct axis_range full_range(uint64_t blocks, uint64_t block_size)
{
    return (struct axis_range){
        .step = 1,
        .count = blocks,
        .per_block = 1,
        .block_size = block_size,
        .extent = blocks * block_size,
    };
}

/* Cuts the padding off an interval. */
static struct interval within(const struct axis_range *range, uint64_t first, uint64_t count)
{
    return (struct interval){.first = first, .count = min_u64(count, range->count - first)};
}

/* Where a tile begins in the scales. */
struct corner {
    uint64_t matrix, row, column;
};

static struct corner corner_of(const struct swizzle *swizzle, uint64_t tile)
{
    return (struct corner){
        .matrix = tile / swizzle->matrix_tiles,
        .row = tile % swizzle->matrix_tiles / swizzle->tiles_across * SWIZZLE_ROWS,
        .column = tile % swizzle->tiles_across * SWIZZLE_COLUMNS,
    };
}

/* Visits whole matrices, whole bands of one matrix, or tiles of one band. It takes at most *count
 * tiles, and sets *count to the number that it took. */
static bool visit_tiles(const struct swizzle *swizzle, uint64_t first_tile, uint64_t *count)
{
    const uint64_t per_band = swizzle->tiles_across, per_matrix = swizzle->matrix_tiles;
    const uint64_t in_matrix = min_u64(*count, per_matrix - first_tile % per_matrix);
    const uint64_t across = min_u64(in_matrix, per_band - first_tile % per_band);
    const uint64_t bands = across == per_band ? in_matrix / per_band : 1;
    const uint64_t matrices = in_matrix == per_matrix ? *count / per_matrix : 1;
    *count = matrices * bands * across;

    const struct corner corner = corner_of(swizzle, first_tile);
    const struct block_region common = {
        .first_matrix = corner.matrix,
        .matrices = matrices,
        .origin = -swizzle->first_index,
        .matrix_stride = per_matrix * SWIZZLE_TILE,
        .row_stride = per_band,
        .is_swizzled = true,
    };
    return each_region_of(&common, &swizzle->scales,
                          within(&swizzle->scales.rows, corner.row, bands * SWIZZLE_ROWS),
                          within(&swizzle->scales.columns, corner.column, across * SWIZZLE_COLUMNS),
                          swizzle->visit, swizzle->context);
}

/* Visits elements of one band. Elements at the same offset in their tiles are evenly spaced in one
 * row of the scales. */
static bool visit_by_rows(const struct swizzle *swizzle, uint64_t first_place, uint64_t count)
{
    uint64_t period = 1;
    while (period * swizzle->step % SWIZZLE_TILE != 0)
        period *= 2;
    const uint64_t tile_step = swizzle->step / (SWIZZLE_TILE / period);
    for (uint64_t k = 0; k < min_u64(count, period); k++) {
        const uint64_t index = swizzle->first_index + (first_place + k) * swizzle->step;
        const struct corner corner = corner_of(swizzle, index / SWIZZLE_TILE);
        const uint64_t in_tile = index % SWIZZLE_TILE;
        const uint64_t row = corner.row + in_tile % 16 / 4 * 32 + in_tile / 16;
        const uint64_t column = corner.column + in_tile % 4;
        const uint64_t columns = swizzle->scales.columns.count;
        if (row >= swizzle->scales.rows.count || column >= columns)
            continue;
        struct slicing line = swizzle->scales;
        line.columns.start = column;
        line.columns.step = min_u64(tile_step, columns) * SWIZZLE_COLUMNS;
        line.columns.count =
            min_u64(divide_up(count - k, period), divide_up(columns - column, line.columns.step));
        const struct block_region common = {
            .first_matrix = corner.matrix,
            .matrices = 1,
            .origin = first_place + k,
            .column_stride = period,
        };
        if (!each_region_of(&common, &line, (struct interval){.first = row, .count = 1},
                            (struct interval){.count = line.columns.count}, swizzle->visit,
                            swizzle->context))
            return false;
    }
    return true;
}

/* Visits the regions of at most *count elements from a place, and sets *count to their number. */
static bool visit_some(const struct swizzle *swizzle, uint64_t place, uint64_t *count)
{
    const uint64_t index = swizzle->first_index + place * swizzle->step;
    if (swizzle->step > 1) {
        const uint64_t band_size = swizzle->tiles_across * SWIZZLE_TILE;
        *count = min_u64(*count, divide_up(band_size - index % band_size, swizzle->step));
        return visit_by_rows(swizzle, place, *count);
    }
    if (index % SWIZZLE_TILE != 0 || *count < SWIZZLE_TILE) {
        *count = min_u64(*count, SWIZZLE_TILE - index % SWIZZLE_TILE);
        return visit_by_rows(swizzle, place, *count);
    }
    uint64_t tiles = *count / SWIZZLE_TILE;
    const bool goes_on = visit_tiles(swizzle, index / SWIZZLE_TILE, &tiles);
    *count = tiles * SWIZZLE_TILE;
    return goes_on;
}

bool each_swizzled_region(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                          region_visitor *visit, void *context)
{
    const struct quant_plan *quant = &plan->quant;
    const struct slice *slice = &plan->spec.slices[0];
    uint64_t rows = quant->rows, columns = quant->columns / quant->block_columns;
    const uint64_t bands = divide_up(rows, SWIZZLE_ROWS);
    const uint64_t tiles_across = divide_up(columns, SWIZZLE_COLUMNS);
    if (edges == EDGES_JOINED) {
        rows = bands * SWIZZLE_ROWS;
        columns = tiles_across * SWIZZLE_COLUMNS;
    }
    const struct swizzle swizzle = {
        .scales = {.matrices = matrix_count(&plan->spec),
                   .rows = full_range(rows, 1),
                   .columns = full_range(columns, quant->block_columns)},
        .tiles_across = tiles_across,
        .matrix_tiles = bands * tiles_across,
        .first_index = (uint64_t)slice->start + first * (uint64_t)slice->step,
        .step = (uint64_t)slice->step,
        .visit = visit,
        .context = context,
    };
    for (uint64_t place = 0; place < count;) {
        uint64_t done = count - place;
        if (!visit_some(&swizzle, place, &done))
            return false;
        place += done;
    }
    return true;
}
