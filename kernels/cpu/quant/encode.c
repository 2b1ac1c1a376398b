/* Encodes regions on the CPU, a tile at a time.
 *
 * A tile of small blocks fits in the first-level cache, so its values are computed once. Larger
 * blocks, and blocks that other reads also need, take two passes: one for their maxima, and
 * one over the values that are wanted. Scales that the plan's table has need no pass. */
#include <string.h>
#include <unistd.h>

#include "kernels/cpu/quant/encoder.h"
#include "kernels/cpu/quant/scale_table.h"
#include "kernels/cpu/scatter.h"

static void place_evenly(const struct encoder *encoder, const struct block_region *tile,
                         uint32_t first, uint32_t count, const uint8_t *elements)
{
    const uint64_t size = encoder->plan->quant.output_bytes;
    const struct side *rows = &tile->rows, *columns = &tile->columns;
    struct layout layout; /* too large to clear for every tile */
    layout.rank = 0;
    layout_add_axis(&layout, columns->outputs, (int64_t)(tile->column_stride * size));
    layout_add_axis(&layout, columns->blocks,
                    (int64_t)(columns->output_step * tile->column_stride * size));
    layout_add_axis(&layout, rows->outputs, (int64_t)(tile->row_stride * size));
    layout_add_axis(&layout, rows->blocks, (int64_t)(rows->output_step * tile->row_stride * size));
    layout_add_axis(&layout, tile->matrices, (int64_t)(tile->matrix_stride * size));
    const uint64_t place =
        region_place(tile, tile->first_matrix, rows->first_output, columns->first_output);
    if (layout.rank == 0)
        memcpy(encoder->out + place * size, elements, size);
    else
        scatter(&layout, size, first, count, elements, encoder->out + place * size);
}

/* The region's outputs are numbered in the row-major order of the source. */
static uint64_t place_of_output(const struct block_region *region, uint32_t number)
{
    const struct side *rows = &region->rows, *columns = &region->columns;
    const uint32_t run = number / columns->outputs, line = run / (uint32_t)columns->blocks;
    const uint32_t column = number % columns->outputs, across = run % (uint32_t)columns->blocks;
    const uint32_t band = line / rows->outputs, row = line % rows->outputs;
    const uint32_t matrix = band / (uint32_t)rows->blocks, down = band % (uint32_t)rows->blocks;
    return region_place(region, region->first_matrix + matrix,
                        rows->first_output + down * rows->output_step + row,
                        columns->first_output + across * columns->output_step + column);
}

/* Swizzled scales, or halves of bytes. */
static void place_singly(const struct encoder *encoder, const struct block_region *tile,
                         uint32_t first, uint32_t count, const uint8_t *bytes)
{
    for (uint32_t k = 0; k < count; k++) {
        uint8_t *out = encoder->out + place_of_output(tile, first + k);
        if (tile->half == HALF_HIGH)
            *out |= (uint8_t)(bytes[k] << 4);
        else
            *out = bytes[k];
    }
}

/* Writes outputs from the tile's `first`th, given `count` scales' bits or rescaled values. */
static void write_words(struct encoder *encoder, const struct block_region *tile, uint32_t first,
                        uint32_t count, float *words)
{
    const struct quant_plan *quant = &encoder->plan->quant;
    const uint32_t per_output = values_per_output(quant, tile);
    if (makes_scales(quant))
        encoder->stages->quant->narrow(words, count, 8 * quant->output_bytes);
    else if (quant->part == PART_VALUES)
        encoder->stages->quant->pack_codes(quant->scheme.code, words, count, 8 / per_output);
    if (tile->is_swizzled || tile->half != HALF_BOTH)
        place_singly(encoder, tile, first, count, (uint8_t *)words);
    else
        place_evenly(encoder, tile, first / per_output, count / per_output, (uint8_t *)words);
}

static struct block_scales scales_of(struct encoder *encoder)
{
    return (struct block_scales){
        .bits = encoder->scale_bits,
        .operands = encoder->operands,
        .units = encoder->units,
    };
}

/* From the tile's maxima. */
static void find_scales(struct encoder *encoder, const struct block_region *tile)
{
    const struct quant_plan *quant = &encoder->plan->quant;
    encoder->stages->quant->find_scales(quant, encoder->maxima, block_count(whole_blocks(tile)),
                                        scales_of(encoder));
    if (quant->table)
        scale_table_put(quant->table, tile, encoder->scale_bits);
}

/* Sets `scale_bits` alone, if the plan's table has the tile's scales. */
static bool look_up_scales(struct encoder *encoder, const struct block_region *tile)
{
    const struct scale_table *table = encoder->plan->quant.table;
    return table && scale_table_get(table, tile, encoder->scale_bits);
}

/* The values that go into the tile's outputs. */
static struct packed_blocks wanted_blocks(const struct encoder *encoder,
                                          const struct block_region *tile)
{
    struct packed_blocks blocks = whole_blocks(tile);
    blocks.height = tile->rows.outputs;
    blocks.width = tile->columns.outputs * values_per_output(&encoder->plan->quant, tile);
    return blocks;
}

/* `values` holds `count` of the wanted values, from the `first`th. */
static void encode_held(struct encoder *encoder, const struct block_region *tile, uint32_t first,
                        uint32_t count)
{
    const struct packed_blocks blocks = wanted_blocks(encoder, tile);
    for (uint32_t at = 0, block = 0; at < count;) {
        const struct runs runs =
            next_runs(blocks, encoder->values + at, first + at, count - at, &block);
        encoder->stages->quant->rescale(&encoder->plan->quant, runs, encoder->operands + block,
                                        encoder->units + block);
        at += (uint32_t)(runs.count * runs.width);
    }
    write_words(encoder, tile, first, count, encoder->values);
}

/* `values` holds the tile's whole blocks. Moves the wanted values to the start. */
static void keep_wanted(struct encoder *encoder, const struct block_region *tile)
{
    const struct packed_blocks blocks = whole_blocks(tile);
    const struct side *rows = &tile->rows, *columns = &tile->columns;
    const size_t per_output = values_per_output(&encoder->plan->quant, tile);
    float *to = encoder->values;
    for (size_t line = 0; line < (size_t)blocks.bands * rows->outputs; line++) {
        const size_t row =
            line / rows->outputs * blocks.height + rows->offset + line % rows->outputs * rows->step;
        const float *run = encoder->values + row * blocks.across * blocks.width;
        for (size_t across = 0; across < blocks.across; across++, run += blocks.width) {
            for (size_t k = 0; k < columns->outputs; k++) {
                const float *from = run + (columns->offset + k * columns->step) * per_output;
                *to++ = from[0];
                if (per_output == 2)
                    *to++ = from[1];
            }
        }
    }
}

static bool uses_cache(const struct encoder *encoder, const struct block_region *region)
{
    return encoder->plan->quant.cache &&
           (region->rows.is_cut || region->columns.is_cut || region->half != HALF_BOTH);
}

static bool make_in_one_pass(void *context, const struct block_region *tile)
{
    struct encoder *encoder = context;
    const uint32_t count = value_count(wanted_blocks(encoder, tile));
    load_region(encoder, tile);
    find_scales(encoder, tile);
    if (count < value_count(whole_blocks(tile)))
        keep_wanted(encoder, tile);
    encode_held(encoder, tile, 0, count);
    return true;
}

/* The first of two passes. */
static void prepare_scales(struct encoder *encoder, const struct block_region *tile)
{
    const struct quant_plan *quant = &encoder->plan->quant;
    if (quant->scheme.rule == SCALE_SOURCE && look_up_scales(encoder, tile)) {
        encoder->stages->quant->read_scales(quant, block_count(whole_blocks(tile)),
                                            scales_of(encoder));
        return;
    }
    if (uses_cache(encoder, tile))
        recall_region(encoder, tile);
    else
        measure_region(encoder, tile);
    find_scales(encoder, tile);
}

static bool make_in_two_passes(void *context, const struct block_region *tile)
{
    struct encoder *encoder = context;
    const uint32_t total = value_count(wanted_blocks(encoder, tile));
    prepare_scales(encoder, tile);
    view_wanted_values(encoder->plan, tile, &encoder->views);
    for (uint32_t first = 0; first < total; first += PASS_VALUES) {
        const uint32_t count = (uint32_t)min_u64(PASS_VALUES, total - first);
        load_values(encoder, first, count);
        encode_held(encoder, tile, first, count);
    }
    return true;
}

static bool make_scales(void *context, const struct block_region *tile)
{
    struct encoder *encoder = context;
    if (!look_up_scales(encoder, tile)) {
        measure_region(encoder, tile);
        find_scales(encoder, tile);
    }
    write_words(encoder, tile, 0, block_count(whole_blocks(tile)), encoder->scale_bits);
    return true;
}

static bool make_float4(void *context, const struct block_region *tile)
{
    struct encoder *encoder = context;
    const uint32_t count = value_count(whole_blocks(tile));
    view_whole_blocks(encoder->plan, tile, &encoder->views);
    load_values(encoder, 0, count);
    const struct runs all = {.values = encoder->values, .count = 1, .width = count};
    const float no_scale = 1;
    encoder->stages->quant->rescale(&encoder->plan->quant, all, &no_scale, &no_scale);
    write_words(encoder, tile, 0, count, encoder->values);
    return true;
}

static bool make_region(void *context, const struct block_region *region)
{
    struct encoder *encoder = context;
    const struct quant_plan *quant = &encoder->plan->quant;
    const uint32_t fitting = HELD_VALUES / block_values(region);
    if (quant->packs_float4)
        return each_tile(region, fitting, make_float4, encoder);
    if (makes_scales(quant))
        return each_tile(region, HELD_BLOCKS, make_scales, encoder);
    if (fitting == 0 || uses_cache(encoder, region))
        return each_tile(region, HELD_BLOCKS, make_in_two_passes, encoder);
    return each_tile(region, min_u64(fitting, HELD_BLOCKS), make_in_one_pass, encoder);
}

void make_quantised(const struct stages *stages, const struct plan *plan, uint64_t first,
                    uint64_t count, uint8_t *out)
{
    /* Zeroed, since spare lanes are computed too, and junk in them could be slow. */
    struct encoder encoder = {
        .stages = stages,
        .plan = plan,
        .out = out,
        .process = plan->quant.cache ? (uint32_t)getpid() : 0,
    };
    if (plan->quant.part == PART_SWIZZLED_SCALES)
        memset(out, 0, count); /* the padding */
    each_region(plan, &plan->quant, first, count, EDGES_APART, make_region, &encoder);
}
