/* Turns each block region of a quantised output into a launch. */
#include "kernels/cuda/fill.h"
#include "kernels/quant/regions.h"

/* A fill, with the quantisation that its kernels get. */
struct quant_fill {
    const struct fill *fill;
    struct quant_plan quant;
};

/* From a value of the source to the next along an axis. A source of rank 1 has no axis of rows. */
static struct point source_stride(const struct plan *plan, int axis)
{
    if (axis < 0)
        return (struct point){0};
    struct point stride = overlay_stride(plan, axis);
    stride.index = plan->strides[axis];
    return stride;
}

/* Converts a region's stride or origin from positions to bytes. `positions` can be negative only if
 * the layout has a single axis. */
static uint64_t place_of(const struct fill *fill, uint64_t positions)
{
    if (fill->layout->rank == 1)
        return positions * (uint64_t)fill->layout->axes[0].stride;
    return (uint64_t)layout_place(fill->layout, positions);
}

/* All the output's matrices. */
static struct lattice matrices_of(const struct fill *fill, const struct block_region *region)
{
    struct lattice matrices = {0};
    for (int k = 0; k < fill->plan->spec.rank - 2; k++) {
        const struct leading_axis leading = leading_axis(fill->plan, k);
        lattice_add_slice(&matrices, &leading.slice, source_stride(fill->plan, leading.axis),
                          place_of(fill, lattice_count(&matrices) * region->matrix_stride));
    }
    return matrices;
}

/* One axis of a matrix. */
struct matrix_axis {
    uint64_t extent, block_size; /* in values */
    struct point stride;
    uint64_t output_stride;
};

static struct block_axis block_axis_of(const struct side *side, const struct matrix_axis *axis)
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
static void add_side(struct lattice *blocks, const struct block_region *region,
                     const struct side *side, const struct matrix_axis *axis, struct point digit)
{
    struct lattice_axis added = {
        .extent = side->blocks,
        .stride = point_after(digit, axis->stride, side->block_step * axis->block_size),
    };
    blocks->start = point_after(blocks->start, axis->stride, side->first_block * axis->block_size);
    if (!region->is_swizzled) {
        blocks->start.place += side->first_output * axis->output_stride;
        added.stride.place = side->output_step * axis->output_stride;
    }
    lattice_add_in_order(blocks, added);
}

/* Whether each row of each block is whole runs of this length, all of whose outputs are wanted,
 * and dense and aligned. */
static bool can_store_runs(const struct fill *fill, const struct quant_launch *job,
                           const struct lattice *blocks, uint32_t length)
{
    const struct quant_plan *quant = &job->quant;
    const struct side *columns = &job->region.columns;
    uint64_t address_bits =
        ((uintptr_t)fill->out + blocks->start.place) | lattice_stride_bits(blocks).place;
    if (job->region.rows.outputs > 1)
        address_bits |= job->rows.output_stride;
    return (columns->size | job->columns.edge_size) % length == 0 &&
           job->region.half == HALF_BOTH &&
           columns->outputs << quant->packs_pairs == columns->size &&
           job->columns.output_stride == quant->output_bytes &&
           address_bits % min_u64(length >> quant->packs_pairs, GROUP_BYTES) == 0;
}

/* A team may be twice as large as a usual thread block. */
static void form_team(struct quant_launch *job, struct grid grid, uint32_t strip_length)
{
    const uint32_t across = (uint32_t)divide_up(job->region.columns.size, strip_length);
    const uint32_t strips = across * job->region.rows.size;
    const uint32_t most_threads = grid.threads * (MAX_TEAM_THREADS / MAX_BLOCK_THREADS);
    job->strips_across = divisor_of(across);
    job->thread_strips = (uint32_t)divide_up(strips, most_threads);
    job->team_threads = divisor_of((uint32_t)divide_up(strips, job->thread_strips));
}

static const struct {
    enum quant_kernel kernel;
    enum draw draw;
    uint32_t strip_length;
} one_draw_kernels[] = {
    {QUANT_KERNEL_NORMAL, DRAW_NORMAL32, STRIP_VALUES},
    {QUANT_KERNEL_NORMAL_SHORT, DRAW_NORMAL32, RUN_VALUES},
    {QUANT_KERNEL_UNIFORM, DRAW_UNIFORM32, STRIP_VALUES},
    {QUANT_KERNEL_UNIFORM_SHORT, DRAW_UNIFORM32, RUN_VALUES},
};

/* Takes the first kernel that can do the job, and forms its teams. */
static enum quant_kernel choose_kernel(const struct fill *fill, struct quant_launch *job,
                                       const struct lattice *blocks)
{
    const struct quant_plan *quant = &job->quant;
    const struct program *p = &fill->plan->program;
    const bool is_plain = !fill->plan->overlay.is_used && !p->adjust &&
                          (p->is_within_clamps || p->draw == DRAW_UNIFORM32);
    for (size_t k = 0; is_plain && k < COUNT_OF(one_draw_kernels); k++) {
        const uint32_t length = one_draw_kernels[k].strip_length;
        form_team(job, fill->gpu->grid, length);
        if (one_draw_kernels[k].draw == p->draw && job->thread_strips == 1 &&
            (quant->columns | quant->block_columns) % length == 0 &&
            (makes_scales(quant) || can_store_runs(fill, job, blocks, length)))
            return one_draw_kernels[k].kernel;
    }
    form_team(job, fill->gpu->grid, STRIP_VALUES);
    job->stores_runs = can_store_runs(fill, job, blocks, RUN_VALUES);
    return QUANT_KERNEL_ANY;
}

static bool launch_matrices(const struct fill *fill, const struct quant_plan *quant,
                            const struct block_region *region, struct lattice matrices)
{
    const struct plan *plan = fill->plan;
    const struct matrix_axis columns = {
        .extent = quant->columns,
        .block_size = quant->block_columns,
        .stride = source_stride(plan, plan->spec.rank - 1),
        .output_stride = place_of(fill, region->is_swizzled ? 1 : region->column_stride),
    };
    const struct matrix_axis rows = {
        .extent = quant->rows,
        .block_size = quant->block_rows,
        .stride = source_stride(plan, plan->spec.rank - 2),
        .output_stride = place_of(fill, region->row_stride),
    };
    struct lattice blocks = matrices;
    const uint64_t origin = region->is_swizzled ? 0 : region->origin;
    blocks.start.place += fill->origin + place_of(fill, fill->first + origin);
    add_side(&blocks, region, &region->columns, &columns, (struct point){.across = 1});
    add_side(&blocks, region, &region->rows, &rows, (struct point){.down = 1});

    struct launch launch = {
        .blocks = {.quant = *quant,
                   .region = *region,
                   .rows = block_axis_of(&region->rows, &rows),
                   .columns = block_axis_of(&region->columns, &columns),
                   .next_row = rows.stride},
        .program = plan->program,
        .overlay = plan->overlay,
    };
    const enum quant_kernel kernel = choose_kernel(fill, &launch.blocks, &blocks);
    return fill_start(fill, quant_kernels[kernel], &launch, &blocks,
                      launch.blocks.team_threads.value);
}

static bool launch_tile(void *context, const struct block_region *tile)
{
    const struct quant_fill *own = context;
    const struct lattice matrices = matrices_of(own->fill, tile);
    for (uint64_t done = 0; done < tile->matrices;) {
        const struct lattice part =
            lattice_part(&matrices, tile->first_matrix + done, tile->matrices - done);
        if (!launch_matrices(own->fill, &own->quant, tile, part))
            return false;
        done += lattice_count(&part);
    }
    return true;
}

static bool launch_region(void *context, const struct block_region *region)
{
    return each_tile(region, MAX_BOX_POINTS, launch_tile, context);
}

/* Float4 has no scales, so any size of block gives the same bytes. Where the slice takes every pair
 * of a row, blocks of one strip give each thread a full load of work. */
bool launch_quantised(const struct fill *fill)
{
    const struct plan *plan = fill->plan;
    struct quant_fill own = {.fill = fill, .quant = plan->quant};
    if (own.quant.packs_float4 && plan->spec.slices[plan->spec.rank - 1].step == 1)
        own.quant.block_columns = STRIP_VALUES;
    return each_region(plan, &own.quant, fill->first, fill->count, EDGES_JOINED, launch_region,
                       &own);
}
