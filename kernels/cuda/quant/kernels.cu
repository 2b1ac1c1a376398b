/* The quantisation's CUDA kernels, which make the source, find its scales and encode it in one
 * launch. kernels.h says how their threads divide the work. */
#include "kernels/cuda/overlay/thread.h"
#include "kernels/cuda/quant/run.h"

struct strip {
    uint32_t row, column; /* in its block */
};

LANE_FN struct strip strip_at(const struct quant_launch *job, uint32_t number, uint32_t length)
{
    struct strip strip = {number, 0};
    strip.column = length * take_digit(&strip.row, job->strips_across);
    return strip;
}

LANE_FN uint32_t size_along(const struct side *side, const struct block_axis *axis, uint32_t block)
{
    if (block < axis->edge)
        return side->size;
    return block == axis->edge ? axis->edge_size : 0;
}

/* How many values the strip's row has in its block, from the strip on. There may be none. */
LANE_FN uint32_t values_left(const struct launch *launch, struct walker block, struct strip strip)
{
    const struct quant_launch *job = &launch->blocks;
    const uint32_t height = size_along(&job->region.rows, &job->rows, block.point.down);
    const uint32_t width = size_along(&job->region.columns, &job->columns, block.point.across);
    const bool has_any =
        is_walking(&launch->box, block) && strip.row < height && strip.column < width;
    return has_any ? width - strip.column : 0;
}

LANE_FN struct point first_value(const struct quant_launch *job, struct point block,
                                 struct strip strip)
{
    struct point point = point_after(block, job->next_row, strip.row);
    point.index += strip.column;
    point.row_major += strip.column;
    point.diagonal += strip.column;
    return point;
}

/* Making values. */

LANE_FN struct vector make_any_group(const struct program *p, uint64_t group)
{
    uint8_t tile[GROUP_BYTES] = {0};
#define DRAW_CASE(id, ...)                                                                         \
    case id:                                                                                       \
        run_draw(id, p, group, tile);                                                              \
        break;
    switch (p->draw) {
        NARROW_DRAWS(DRAW_CASE)
    default:
        break;
    }
    if (p->store == STORE_CUT16)
        return run_store(VALUES_U32, p, tile).first;
    return run_store(VALUES_F32, p, tile).first;
}

LANE_FN void make_any_values(const struct launch *launch, uint64_t index, uint32_t count,
                             float *values)
{
    const struct program *p = &launch->program;
    const enum source_type source = launch->blocks.quant.source;
    NO_UNROLL
    for (uint32_t k = 0; k < count;) {
        const uint64_t group = (index + k) >> p->group_shift;
        const struct vector bytes = make_any_group(p, group);
        uint32_t at = (uint32_t)(index + k - (group << p->group_shift)) * p->element_bytes;
        NO_UNROLL
        for (; at < p->group_bytes && k < count; at += p->element_bytes)
            values[k++] = f32_from_source(source, (uint32_t)bytes_from(bytes, at));
    }
}

LANE_FN void overlay_values(const struct launch *launch, struct point point, uint32_t count,
                            float *values)
{
    NO_UNROLL
    for (uint32_t first = 0; first < count; first += MAX_MARKED) {
        const uint32_t marked = min_u32(count - first, MAX_MARKED);
        const struct marks marks = marks_from(&launch->overlay, point, marked);
        NO_UNROLL
        for (uint32_t k = 0; k < marked; k++) {
            uint64_t bits = 0;
            if (apply_mark(&launch->overlay, marks, k, &bits))
                values[first + k] = f32_from_source(launch->blocks.quant.source, (uint32_t)bits);
        }
        point.row_major += MAX_MARKED;
        point.diagonal += MAX_MARKED;
    }
}

/* Finding scales. */

/* The greatest `own` in the team. Every thread of the thread block must come here. Magnitudes are
 * in the same order as their bits. */
LANE_FN float team_maximum(const struct quant_launch *job, uint32_t team, uint32_t member,
                           float own)
{
    __shared__ uint32_t maxima[MAX_TEAM_THREADS / 2];
    if (job->team_threads.value == 1)
        return own;
    if (member == 0)
        maxima[team] = 0;
    __syncthreads();
    atomicMax(&maxima[team], bits_f32(own));
    __syncthreads();
    const float maximum = as_f32(maxima[team]);
    __syncthreads(); /* before the next block clears it */
    return maximum;
}

/* Storing outputs. */

/* The output may be cut at either end, and may lie at any address. */
LANE_FN void store_output(const struct launch *launch, uint64_t place, uint32_t bits)
{
    const uint32_t size = launch->blocks.quant.output_bytes;
    const uint64_t misalignment = ((uintptr_t)launch->out + place) & (size - 1);
    if (launch->blocks.region.half == HALF_HIGH) {
        store_half_byte(launch->out + (int64_t)place, 1, bits);
    } else if ((launch->skip | launch->trim | misalignment) == 0) {
        store_aligned(launch->out + (int64_t)place, bits, size);
    } else {
        NO_UNROLL
        for (uint32_t at = launch->skip; at < size - launch->trim; at++)
            launch->out[(int64_t)(place + at)] = (uint8_t)(bits >> 8 * at);
    }
}

/* A block with no values is padding, and is 0. */
LANE_FN void store_scale(const struct launch *launch, struct walker block, uint32_t bits)
{
    const struct block_region *region = &launch->blocks.region;
    const struct strip first = {0, 0};
    uint64_t place = block.point.place;
    if (!is_walking(&launch->box, block))
        return;
    if (region->is_swizzled) {
        const uint64_t row = region->rows.first_output + block.point.down;
        const uint64_t column = region->columns.first_output + block.point.across;
        place += region_place(region, 0, row, column) * launch->blocks.columns.output_stride;
    }
    store_output(launch, place, values_left(launch, block, first) > 0 ? bits : 0);
}

/* Whether a block's `k`th output along an axis is wanted. If so, moves *place to it. */
LANE_FN bool find_output(const struct side *side, const struct block_axis *axis, uint32_t k,
                         uint64_t *place)
{
    uint32_t wanted = k - side->offset;
    if (k < side->offset || take_digit(&wanted, axis->output_step) != 0 || wanted >= side->outputs)
        return false;
    *place += wanted * axis->output_stride;
    return true;
}

/* In a row whose outputs are dense, how far those of a column lie from the first. */
LANE_FN uint32_t dense_offset(const struct quant_plan *quant, uint32_t column)
{
    return column * quant->output_bytes >> quant->packs_pairs;
}

LANE_FN void store_singly(const struct launch *launch, uint64_t row_place, struct strip strip,
                          const float *values, uint32_t count, struct block_scale scale)
{
    const struct quant_launch *job = &launch->blocks;
    const struct quant_plan *quant = &job->quant;
    const uint32_t per_output = values_per_output(quant, &job->region);
    NO_UNROLL
    for (uint32_t first = 0; first < count; first += per_output) {
        uint64_t place = row_place;
        const uint32_t output = (strip.column + first) >> (per_output - 1);
        if (!find_output(&job->region.columns, &job->columns, output, &place))
            continue;
        uint32_t bits = 0;
        NO_UNROLL
        for (uint32_t k = 0; k < per_output; k++)
            bits |= encode_value(quant->scheme, quant->scale_type, quant->part == PART_DEQUANTIZED,
                                 values[first + k], scale.operand, scale.unit)
                    << 4 * k;
        store_output(launch, place, bits);
    }
}

LANE_FN void store_any_strip(const struct launch *launch, uint64_t place, struct strip strip,
                             const float *values, uint32_t count, float maximum,
                             struct block_scale scale)
{
    const struct quant_launch *job = &launch->blocks;
    if (!find_output(&job->region.rows, &job->rows, strip.row, &place))
        return;
    if (!job->stores_runs) {
        store_singly(launch, place, strip, values, count, scale);
        return;
    }
    NO_UNROLL
    for (uint32_t first = 0; first < count; first += RUN_VALUES) {
        float run[RUN_VALUES];
        EACH_VALUE (k, RUN_VALUES, 1)
            run[k] = values[first + k];
        const uint64_t offset = dense_offset(&job->quant, strip.column + first);
        store_run(&job->quant, run, RUN_VALUES, maximum, scale,
                  launch->out + (int64_t)(place + offset));
    }
}

/* The kernels. A team whose walk is over keeps looping, since the others wait for it at barriers.
 */

LANE_FN void encode_one_draw(enum draw draw, uint32_t count, const struct launch *launch)
{
    const struct quant_launch *job = &launch->blocks;
    uint32_t team = threadIdx.x;
    const uint32_t member = take_digit(&team, job->team_threads);
    const struct strip strip = strip_at(job, member, count);
    struct walker block = walk_start(&launch->box, blockIdx.x * launch->teams + team);
    block.point = first_value(job, block.point, strip);
    uint64_t offset = dense_offset(&job->quant, strip.column);
    const bool is_wanted = find_output(&job->region.rows, &job->rows, strip.row, &offset);
    NO_UNROLL
    for (uint32_t step = 0; step < launch->box.walk.length; step++) {
        const bool has_values = values_left(launch, block, strip) > 0;
        float values[STRIP_VALUES], maximum = 0;
        if (has_values) {
            const uint64_t group = block.point.index / 4;
            draw_floats(draw, draw != DRAW_NORMAL32, &launch->program, group >> 32 << 32,
                        kept_u32((uint32_t)group), count / 4, values);
            round_run(job->quant.source, values, count);
            EACH_VALUE (k, count, 1)
                maximum = fmaxf(maximum, fabsf(values[k]));
        }
        maximum = team_maximum(job, team, member, maximum);
        const struct block_scale scale = scale_of_block(&job->quant, maximum);
        if (makes_scales(&job->quant)) {
            if (member == 0)
                store_scale(launch, block, scale.bits);
        } else if (has_values && is_wanted) {
            store_run(&job->quant, values, count, maximum, scale,
                      launch->out + (int64_t)(block.point.place + offset));
        }
        block = walk_on(&launch->box, block);
    }
}

/* A thread with several strips measures each, and then goes back through them to store them. Only
 * the last is still at hand by then. One loop for both passes keeps to one copy of every draw. */
LANE_FN void encode_any_block(const struct launch *launch, struct walker block, uint32_t team,
                              uint32_t member)
{
    const struct quant_launch *job = &launch->blocks;
    const uint32_t last = job->thread_strips - 1;
    float values[STRIP_VALUES], maximum = 0;
    NO_UNROLL
    for (uint32_t step = 0; step <= (makes_scales(&job->quant) ? last : 2 * last); step++) {
        const uint32_t own = step <= last ? step : 2 * last - step;
        const struct strip strip =
            strip_at(job, member + own * job->team_threads.value, STRIP_VALUES);
        const uint32_t count = min_u32(values_left(launch, block, strip), STRIP_VALUES);
        const struct point point = first_value(job, block.point, strip);
        make_any_values(launch, point.index, count, values);
        if (launch->overlay.is_used)
            overlay_values(launch, point, count, values);
        NO_UNROLL
        for (uint32_t k = 0; k < count; k++)
            maximum = fmaxf(maximum, fabsf(values[k]));
        if (step < last)
            continue;
        if (step == last)
            maximum = team_maximum(job, team, member, maximum);
        const struct block_scale scale = scale_of_block(&job->quant, maximum);
        if (!makes_scales(&job->quant))
            store_any_strip(launch, block.point.place, strip, values, count, maximum, scale);
        else if (member == 0)
            store_scale(launch, block, scale.bits);
    }
}

LANE_FN void encode_any_draw(const struct launch *launch)
{
    uint32_t team = threadIdx.x;
    const uint32_t member = take_digit(&team, launch->blocks.team_threads);
    struct walker block = walk_start(&launch->box, blockIdx.x * launch->teams + team);
    NO_UNROLL
    for (uint32_t step = 0; step < launch->box.walk.length; step++) {
        encode_any_block(launch, block, team, member);
        block = walk_on(&launch->box, block);
    }
}

#define TEAM_KERNEL(name, body) KERNEL(name, MAX_TEAM_THREADS, 1, body)
TEAM_KERNEL(quant_normal, encode_one_draw(DRAW_NORMAL32, STRIP_VALUES, &launch))
TEAM_KERNEL(quant_normal_short, encode_one_draw(DRAW_NORMAL32, RUN_VALUES, &launch))
TEAM_KERNEL(quant_uniform, encode_one_draw(DRAW_UNIFORM32, STRIP_VALUES, &launch))
TEAM_KERNEL(quant_uniform_short, encode_one_draw(DRAW_UNIFORM32, RUN_VALUES, &launch))
TEAM_KERNEL(quant_any, encode_any_draw(&launch))

/* In the order of enum quant_kernel. */
const cuda_kernel quant_kernels[QUANT_KERNEL_COUNT] = {
    quant_normal, quant_normal_short, quant_uniform, quant_uniform_short, quant_any};
