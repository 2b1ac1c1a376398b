/* The values of the source that a region needs, as views for make_values. */
#include "kernels/cpu/quant/encoder.h"

/* The axes of a region's values within a matrix, fastest first. */
enum {
    PAIR,
    COLUMNS, /* of a block */
    ACROSS,  /* from block to block */
    ROWS,
    DOWN,
    MATRIX_AXES
};
static_assert(MAX_RANK - 2 + MATRIX_AXES <= VIEW_AXES, "a view holds any region");

/* Values within a matrix: the first, and each axis's extent and step. */
struct pattern {
    uint64_t row, column;
    struct {
        uint64_t extent, rows, columns;
    } axes[MATRIX_AXES];
};

static void make_view(const struct plan *plan, const uint64_t *strides,
                      const struct pattern *pattern, struct view *view)
{
    const struct spec *spec = &plan->spec;
    const uint64_t column_stride = strides[spec->rank - 1];
    const uint64_t row_stride = spec->rank > 1 ? strides[spec->rank - 2] : 0;
    view->rank = 0;
    view->start = pattern->row * row_stride + pattern->column * column_stride;
    for (int k = 0; k < MATRIX_AXES; k++)
        view_add_axis(view, pattern->axes[k].extent,
                      pattern->axes[k].rows * row_stride +
                          pattern->axes[k].columns * column_stride);
    for (int k = 0; k < spec->rank - 2; k++) {
        const struct leading_axis leading = leading_axis(plan, k);
        const uint64_t stride = strides[leading.axis];
        view->start += (uint64_t)leading.slice.start * stride;
        view_add_axis(view, slice_length(&leading.slice), (uint64_t)leading.slice.step * stride);
    }
    view_finish(view);
}

static void make_views(const struct plan *plan, const struct block_region *region,
                       const struct pattern *pattern, struct source_views *views)
{
    make_view(plan, plan->strides, pattern, &views->program);
    make_view(plan, plan->row_major_strides, pattern, &views->row_major);
    views->first = region->first_matrix;
    for (int k = 0; k < MATRIX_AXES; k++)
        views->first *= pattern->axes[k].extent;
}

static struct pattern whole_pattern(const struct quant_plan *quant,
                                    const struct block_region *region)
{
    const struct side *rows = &region->rows, *columns = &region->columns;
    return (struct pattern){
        .row = rows->first_block * quant->block_rows,
        .column = columns->first_block * quant->block_columns,
        .axes =
            {
                [PAIR] = {.extent = 1, .columns = 1},
                [COLUMNS] = {.extent = columns->size, .columns = 1},
                [ACROSS] = {.extent = columns->blocks,
                            .columns = columns->block_step * quant->block_columns},
                [ROWS] = {.extent = rows->size, .rows = 1},
                [DOWN] = {.extent = rows->blocks, .rows = rows->block_step * quant->block_rows},
            },
    };
}

void view_whole_blocks(const struct plan *plan, const struct block_region *region,
                       struct source_views *views)
{
    const struct pattern pattern = whole_pattern(&plan->quant, region);
    make_views(plan, region, &pattern, views);
}

void view_wanted_values(const struct plan *plan, const struct block_region *region,
                        struct source_views *views)
{
    const uint64_t per_output = values_per_output(&plan->quant, region);
    struct pattern pattern = whole_pattern(&plan->quant, region);
    pattern.row += region->rows.offset;
    pattern.column += region->columns.offset * per_output;
    pattern.axes[PAIR].extent = per_output;
    pattern.axes[COLUMNS].extent = region->columns.outputs;
    pattern.axes[COLUMNS].columns = region->columns.step * per_output;
    pattern.axes[ROWS].extent = region->rows.outputs;
    pattern.axes[ROWS].rows = region->rows.step;
    make_views(plan, region, &pattern, views);
}
