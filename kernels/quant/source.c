#include "kernels/quant/source.h"

#include "kernels/quant/patches.h"

/* A pair, a block's columns, the blocks across, a block's rows and the blocks down. */
#define SHEET_AXES 5
#define LEADING_AXES (VIEW_AXES - SHEET_AXES)

/* Values within a sheet: the first, and each axis's extent and step. */
struct pattern {
    uint64_t row, column;
    struct {
        uint64_t extent, rows, columns;
    } axes[SHEET_AXES];
};

/* The source's axis that is `k`th fastest in the numbering of sheets. */
static int leading_axis(const struct spec *spec, int k)
{
    return spec->column_major ? k : spec->rank - 3 - k;
}

/* The slice of swizzled scales is of the flat part, so their sheets are all of the source's. */
static bool takes_every_sheet(const struct plan *plan)
{
    return plan->encoding.part == PART_SWIZZLED_SCALES;
}

uint64_t sheets_in_a_view(const struct plan *plan)
{
    if (takes_every_sheet(plan))
        return sheet_count(&plan->spec);
    uint64_t sheets = 1;
    for (int k = 0; k < plan->spec.rank - 2 && k < LEADING_AXES; k++)
        sheets *= slice_length(&plan->spec.slices[leading_axis(&plan->spec, k)]);
    return sheets;
}

/* `layer` counts in sheets_in_a_view. */
static void add_sliced_sheets(const struct spec *spec, const uint64_t *strides, uint64_t layer,
                              struct view *view)
{
    for (int k = 0; k < spec->rank - 2; k++) {
        const int axis = leading_axis(spec, k);
        const struct slice *slice = &spec->slices[axis];
        const uint64_t extent = slice_length(slice), stride = (uint64_t)slice->step * strides[axis];
        view->start += (uint64_t)slice->start * strides[axis];
        if (k < LEADING_AXES) {
            view_add_axis(view, extent, stride);
        } else {
            view->start += layer % extent * stride;
            layer /= extent;
        }
    }
}

static void make_view(const struct plan *plan, const uint64_t *strides,
                      const struct pattern *pattern, uint64_t layer, struct view *view)
{
    const struct spec *spec = &plan->spec;
    const uint64_t column_stride = strides[spec->rank - 1];
    const uint64_t row_stride = spec->rank > 1 ? strides[spec->rank - 2] : 0;
    view->rank = 0;
    view->start = pattern->row * row_stride + pattern->column * column_stride;
    for (int k = 0; k < SHEET_AXES; k++)
        view_add_axis(view, pattern->axes[k].extent,
                      pattern->axes[k].rows * row_stride +
                          pattern->axes[k].columns * column_stride);
    if (!takes_every_sheet(plan))
        add_sliced_sheets(spec, strides, layer, view);
    else if (spec->rank > 2)
        view_add_axis(view, sheet_count(spec), strides[spec->rank - 3]);
    if (view->rank == 0) {
        view->rank = 1;
        view->axes[0].extent = view->axes[0].stride = 1;
    }
}

static void make_views(const struct plan *plan, const struct patch *patch,
                       const struct pattern *pattern, struct source_views *views)
{
    const struct spec *spec = &plan->spec;
    uint64_t row_major[MAX_RANK], stride = plan->encoding.columns;
    row_major[spec->rank - 1] = 1;
    for (int axis = spec->rank - 2; axis >= 0; axis--) {
        row_major[axis] = stride;
        stride *= spec->shape[axis];
    }
    const uint64_t sheets = sheets_in_a_view(plan);
    make_view(plan, plan->strides, pattern, patch->first_sheet / sheets, &views->program);
    make_view(plan, row_major, pattern, patch->first_sheet / sheets, &views->row_major);
    views->first = patch->first_sheet % sheets;
    for (int k = 0; k < SHEET_AXES; k++)
        views->first *= pattern->axes[k].extent;
}

enum {
    PAIR,
    COLUMNS,
    ACROSS,
    ROWS,
    DOWN
};

static struct pattern whole_pattern(const struct encoding *encoding, const struct patch *patch)
{
    const struct side *rows = &patch->rows, *columns = &patch->columns;
    return (struct pattern){
        .row = rows->first_block * encoding->block_rows,
        .column = columns->first_block * encoding->block_columns,
        .axes =
            {
                [PAIR] = {.extent = 1, .columns = 1},
                [COLUMNS] = {.extent = columns->size, .columns = 1},
                [ACROSS] = {.extent = columns->blocks,
                            .columns = columns->block_step * encoding->block_columns},
                [ROWS] = {.extent = rows->size, .rows = 1},
                [DOWN] = {.extent = rows->blocks, .rows = rows->block_step * encoding->block_rows},
            },
    };
}

void view_whole_blocks(const struct plan *plan, const struct patch *patch,
                       struct source_views *views)
{
    const struct pattern pattern = whole_pattern(&plan->encoding, patch);
    make_views(plan, patch, &pattern, views);
}

void view_wanted_values(const struct plan *plan, const struct patch *patch,
                        struct source_views *views)
{
    const uint64_t per_output = values_per_output(&plan->encoding, patch);
    struct pattern pattern = whole_pattern(&plan->encoding, patch);
    pattern.row += patch->rows.offset;
    pattern.column += patch->columns.offset * per_output;
    pattern.axes[PAIR].extent = per_output;
    pattern.axes[COLUMNS].extent = patch->columns.outputs;
    pattern.axes[COLUMNS].columns = patch->columns.step * per_output;
    pattern.axes[ROWS].extent = patch->rows.outputs;
    pattern.axes[ROWS].rows = patch->rows.step;
    make_views(plan, patch, &pattern, views);
}
