/* The patches of swizzled scales. That part is flat, and a slice of it is no rectangle of the
 * scales. A *tile* is 128 rows by 4 columns of them, and a *band* a row of tiles. Each sheet has
 * tiles of its own. */
#include "kernels/quant/patches.h"

struct swizzle {
    struct slicing scales; /* all of them */
    uint64_t tiles_across, sheet_tiles;
    uint64_t first_index, step; /* in the flat part, of the elements being written */
    patch_visitor *visit;
    void *context;
};

static struct ruler whole_ruler(uint64_t blocks, uint64_t block_size)
{
    return (struct ruler){
        .step = 1,
        .count = blocks,
        .per_block = 1,
        .block_size = block_size,
        .extent = blocks * block_size,
    };
}

/* What is not padding. */
static struct interval within(const struct ruler *ruler, uint64_t first, uint64_t count)
{
    return (struct interval){.first = first, .count = min_u64(count, ruler->count - first)};
}

/* Where a tile begins in the scales. */
struct corner {
    uint64_t sheet, row, column;
};

static struct corner corner_of(const struct swizzle *swizzle, uint64_t tile)
{
    return (struct corner){
        .sheet = tile / swizzle->sheet_tiles,
        .row = tile % swizzle->sheet_tiles / swizzle->tiles_across * SWIZZLE_ROWS,
        .column = tile % swizzle->tiles_across * SWIZZLE_COLUMNS,
    };
}

/* Visits whole sheets, whole bands of one sheet, or tiles of one band. It takes at most *count
 * tiles, and sets *count to the number that it took. */
static bool visit_tiles(const struct swizzle *swizzle, uint64_t first_tile, uint64_t *count)
{
    const uint64_t per_band = swizzle->tiles_across, per_sheet = swizzle->sheet_tiles;
    const uint64_t in_sheet = min_u64(*count, per_sheet - first_tile % per_sheet);
    const uint64_t across = min_u64(in_sheet, per_band - first_tile % per_band);
    const uint64_t bands = across == per_band ? in_sheet / per_band : 1;
    const uint64_t sheets = in_sheet == per_sheet ? *count / per_sheet : 1;
    *count = sheets * bands * across;

    const struct corner corner = corner_of(swizzle, first_tile);
    const struct patch shared = {
        .first_sheet = corner.sheet,
        .sheets = sheets,
        .origin = -swizzle->first_index,
        .sheet_stride = per_sheet * SWIZZLE_TILE,
        .row_stride = per_band,
        .is_swizzled = true,
    };
    return each_patch_of(&shared, &swizzle->scales,
                         within(&swizzle->scales.rows, corner.row, bands * SWIZZLE_ROWS),
                         within(&swizzle->scales.columns, corner.column, across * SWIZZLE_COLUMNS),
                         swizzle->visit, swizzle->context);
}

/* Elements of one band. Those at the same spot in their tiles are evenly spaced in one row of the
 * scales. */
static bool visit_by_rows(const struct swizzle *swizzle, uint64_t first_place, uint64_t count)
{
    uint64_t period = 1;
    while (period * swizzle->step % SWIZZLE_TILE != 0)
        period *= 2;
    const uint64_t tile_step = swizzle->step / (SWIZZLE_TILE / period);
    for (uint64_t k = 0; k < min_u64(count, period); k++) {
        const uint64_t index = swizzle->first_index + (first_place + k) * swizzle->step;
        const struct corner corner = corner_of(swizzle, index / SWIZZLE_TILE);
        const uint64_t spot = index % SWIZZLE_TILE;
        const uint64_t row = corner.row + spot % 16 / 4 * 32 + spot / 16;
        const uint64_t column = corner.column + spot % 4;
        const uint64_t columns = swizzle->scales.columns.count;
        if (row >= swizzle->scales.rows.count || column >= columns)
            continue;
        struct slicing line = swizzle->scales;
        line.columns.start = column;
        line.columns.step = min_u64(tile_step, columns) * SWIZZLE_COLUMNS;
        line.columns.count =
            min_u64(divide_up(count - k, period), divide_up(columns - column, line.columns.step));
        const struct patch shared = {
            .first_sheet = corner.sheet,
            .sheets = 1,
            .origin = first_place + k,
            .column_stride = period,
        };
        if (!each_patch_of(&shared, &line, (struct interval){.first = row, .count = 1},
                           (struct interval){.count = line.columns.count}, swizzle->visit,
                           swizzle->context))
            return false;
    }
    return true;
}

/* Visits the patches of the first *count elements from a place, or of fewer, and says how many. */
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

bool each_swizzled_patch(const struct plan *plan, uint64_t first, uint64_t count, enum edges edges,
                         patch_visitor *visit, void *context)
{
    const struct encoding *encoding = &plan->encoding;
    const struct slice *slice = &plan->spec.slices[0];
    uint64_t rows = encoding->rows, columns = encoding->columns / encoding->block_columns;
    const uint64_t bands = divide_up(rows, SWIZZLE_ROWS);
    const uint64_t tiles_across = divide_up(columns, SWIZZLE_COLUMNS);
    if (edges == EDGES_JOINED) {
        rows = bands * SWIZZLE_ROWS;
        columns = tiles_across * SWIZZLE_COLUMNS;
    }
    const struct swizzle swizzle = {
        .scales = {.sheets = sheet_count(&plan->spec),
                   .rows = whole_ruler(rows, 1),
                   .columns = whole_ruler(columns, encoding->block_columns)},
        .tiles_across = tiles_across,
        .sheet_tiles = bands * tiles_across,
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
