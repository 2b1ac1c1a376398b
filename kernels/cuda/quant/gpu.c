/* Turns each patch of an encoding into a launch. */
#include "kernels/cuda/quant/gpu.h"

#include "kernels/cuda/overlay/gpu.h"
#include "kernels/quant/patches.h"

/* From a value of the source to the next along an axis. A source of rank 1 has no axis of rows. */
static struct point source_stride(const struct plan *plan, int axis)
{
    if (axis < 0)
        return (struct point){0};
    struct point stride = overlay_stride(plan, axis);
    stride.index = plan->strides[axis];
    return stride;
}

/* How far a patch's stride or origin, which counts positions, moves a place. Only along a single
 * axis can it be negative. */
static uint64_t place_of(const struct fill *fill, uint64_t positions)
{
    if (fill->layout->rank == 1)
        return positions * (uint64_t)fill->layout->axes[0].stride;
    return (uint64_t)layout_place(fill->layout, positions);
}

/* All the output's sheets. The slice of swizzled scales is not of the source's axes. */
static struct lattice sheets_of(const struct fill *fill, const struct patch *patch)
{
    const struct spec *spec = &fill->plan->spec;
    const bool is_sliced = fill->plan->encoding.part != PART_SWIZZLED_SCALES;
    struct lattice sheets = {0};
    for (int k = 0; k < spec->rank - 2; k++) {
        const int axis = is_sliced && spec->column_major ? k : spec->rank - 3 - k;
        const struct slice whole = {.stop = (int64_t)spec->shape[axis], .step = 1};
        lattice_add_slice(&sheets, is_sliced ? &spec->slices[axis] : &whole,
                          source_stride(fill->plan, axis),
                          place_of(fill, lattice_count(&sheets) * patch->sheet_stride));
    }
    return sheets;
}

/* One axis of a sheet. */
struct sheet_axis {
    uint64_t extent, block_size; /* in values */
    struct point stride;
    uint64_t output_stride;
};

static struct block_axis block_axis_of(const struct side *side, const struct sheet_axis *axis)
{
    const uint64_t whole_blocks = axis->extent / axis->block_size;
    const uint64_t whole_ahead = whole_blocks - min_u64(whole_blocks, side->first_block);
    const uint64_t edge = min_u64(side->blocks, divide_up(whole_ahead, side->block_step));
    const bool is_inside = side->first_block + edge * side->block_step == whole_blocks;
    return (struct block_axis){
        .edge = (uint32_t)edge,
        .edge_size = is_inside ? (uint32_t)(axis->extent % axis->block_size) : 0,
        .output_stride = axis->output_stride,
        .output_step = divisor_of(side->step),
    };
}

/* `digit` is the stride that counts the side's blocks. The kernel finds the places of swizzled
 * scales by itself. */
static void add_side(struct lattice *blocks, const struct patch *patch, const struct side *side,
                     const struct sheet_axis *axis, struct point digit)
{
    struct lattice_axis added = {
        .extent = side->blocks,
        .stride = point_after(digit, axis->stride, side->block_step * axis->block_size),
    };
    blocks->start = point_after(blocks->start, axis->stride, side->first_block * axis->block_size);
    if (!patch->is_swizzled) {
        blocks->start.place += side->first_output * axis->output_stride;
        added.stride.place = side->output_step * axis->output_stride;
    }
    lattice_add_in_order(blocks, added);
}

/* Whether each row of each block is whole runs of this length, all of whose outputs are wanted,
 * and dense and aligned. */
static bool can_store_runs(const struct fill *fill, const struct encoding_launch *job,
                           const struct lattice *blocks, uint32_t length)
{
    const struct encoding *encoding = &job->encoding;
    const struct side *columns = &job->patch.columns;
    uint64_t address_bits =
        ((uintptr_t)fill->out + blocks->start.place) | lattice_stride_bits(blocks).place;
    if (job->patch.rows.outputs > 1)
        address_bits |= job->rows.output_stride;
    return (columns->size | job->columns.edge_size) % length == 0 && job->patch.half == HALF_BOTH &&
           columns->outputs << encoding->packs_pairs == columns->size &&
           job->columns.output_stride == encoding->output_bytes &&
           address_bits % min_u64(length >> encoding->packs_pairs, GROUP_BYTES) == 0;
}

/* A team may be twice as large as a usual thread block. */
static void form_team(struct encoding_launch *job, struct grid grid, uint32_t strip_length)
{
    const uint32_t across = (uint32_t)divide_up(job->patch.columns.size, strip_length);
    const uint32_t strips = across * job->patch.rows.size;
    const uint32_t most_threads = grid.threads * (MAX_TEAM_THREADS / MAX_BLOCK_THREADS);
    job->strips_across = divisor_of(across);
    job->thread_strips = (uint32_t)divide_up(strips, most_threads);
    job->team_threads = divisor_of((uint32_t)divide_up(strips, job->thread_strips));
}

static const struct {
    enum encoding_kernel kernel;
    enum draw draw;
    uint32_t strip_length;
} one_draw_kernels[] = {
    {ENCODING_NORMAL, DRAW_NORMAL32, STRIP_VALUES},
    {ENCODING_NORMAL_SHORT, DRAW_NORMAL32, RUN_VALUES},
    {ENCODING_UNIFORM, DRAW_UNIFORM32, STRIP_VALUES},
    {ENCODING_UNIFORM_SHORT, DRAW_UNIFORM32, RUN_VALUES},
};

/* Takes the first kernel that can do the job, and forms its teams. */
static enum encoding_kernel choose_kernel(const struct fill *fill, struct encoding_launch *job,
                                          const struct lattice *blocks)
{
    const struct encoding *encoding = &job->encoding;
    const struct program *p = &fill->plan->program;
    const bool is_plain = !fill->plan->overlay.is_used && !p->adjust &&
                          (p->is_within_clamps || p->draw == DRAW_UNIFORM32);
    for (size_t k = 0; is_plain && k < COUNT_OF(one_draw_kernels); k++) {
        const uint32_t length = one_draw_kernels[k].strip_length;
        form_team(job, fill->gpu->grid, length);
        if (one_draw_kernels[k].draw == p->draw && job->thread_strips == 1 &&
            (encoding->columns | encoding->block_columns) % length == 0 &&
            (makes_scales(encoding) || can_store_runs(fill, job, blocks, length)))
            return one_draw_kernels[k].kernel;
    }
    form_team(job, fill->gpu->grid, STRIP_VALUES);
    job->stores_runs = can_store_runs(fill, job, blocks, RUN_VALUES);
    return ENCODING_ANY;
}

static bool launch_sheets(const struct fill *fill, const struct patch *patch, struct lattice sheets)
{
    const struct plan *plan = fill->plan;
    const struct encoding *encoding = &plan->encoding;
    const struct sheet_axis columns = {
        .extent = encoding->columns,
        .block_size = encoding->block_columns,
        .stride = source_stride(plan, plan->spec.rank - 1),
        .output_stride = place_of(fill, patch->is_swizzled ? 1 : patch->column_stride),
    };
    const struct sheet_axis rows = {
        .extent = encoding->rows,
        .block_size = encoding->block_rows,
        .stride = source_stride(plan, plan->spec.rank - 2),
        .output_stride = place_of(fill, patch->row_stride),
    };
    struct lattice blocks = sheets;
    const uint64_t origin = patch->is_swizzled ? 0 : patch->origin;
    blocks.start.place += fill->origin + place_of(fill, fill->first + origin);
    add_side(&blocks, patch, &patch->columns, &columns, (struct point){.across = 1});
    add_side(&blocks, patch, &patch->rows, &rows, (struct point){.down = 1});

    struct launch launch = {
        .encoding = {.encoding = *encoding,
                     .patch = *patch,
                     .rows = block_axis_of(&patch->rows, &rows),
                     .columns = block_axis_of(&patch->columns, &columns),
                     .next_row = rows.stride},
        .program = plan->program,
        .overlay = plan->overlay,
    };
    const enum encoding_kernel kernel = choose_kernel(fill, &launch.encoding, &blocks);
    return fill_start(fill, encoding_kernels[kernel], &launch, &blocks,
                      launch.encoding.team_threads.value);
}

static bool launch_tile(void *fill, const struct patch *tile)
{
    const struct lattice sheets = sheets_of(fill, tile);
    for (uint64_t done = 0; done < tile->sheets;) {
        const struct lattice part =
            lattice_part(&sheets, tile->first_sheet + done, tile->sheets - done);
        if (!launch_sheets(fill, tile, part))
            return false;
        done += lattice_count(&part);
    }
    return true;
}

static bool launch_patch(void *fill, const struct patch *patch)
{
    return each_tile(patch, MAX_BOX_POINTS, launch_tile, fill);
}

/* Float4 has no scales, so any size of block gives the same bytes. Where the slice takes every pair
 * of a row, blocks of one strip give each thread a full load of work. */
bool launch_encoded(const struct fill *fill)
{
    struct plan plan = *fill->plan;
    struct fill own = *fill;
    own.plan = &plan;
    if (plan.encoding.packs_float4 && plan.spec.slices[plan.spec.rank - 1].step == 1)
        plan.encoding.block_columns = STRIP_VALUES;
    return each_patch(&plan, fill->first, fill->count, EDGES_JOINED, launch_patch, &own);
}
