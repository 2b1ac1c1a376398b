/* Chooses the kernels for a program's values, and how their threads divide a fill. */
#include "kernels/cuda/fill.h"

static uint32_t elements_per_unit(const struct program *p)
{
    return (p->group_bytes > GROUP_BYTES ? p->group_bytes : GROUP_BYTES) / p->element_bytes;
}

/* For rows whose first elements have indices with these bits. NULL if no unit starts there. */
static cuda_kernel unit_kernel(const struct plan *plan, uint64_t index_bits)
{
    const struct program *p = &plan->program;
    if (index_bits % ((uint64_t)1 << p->group_shift) != 0)
        return NULL;
    if (p->store == STORE_NONE)
        return draw_kernels[p->draw].plain;
    const double max = plan->spec.dtype->max;
    const bool only_saturates = p->lower.f64 == -max && p->upper.f64 == max;
    if (!p->adjust && index_bits % elements_per_unit(p) == 0)
        for (const struct packing_kernel *row = packing_kernels; row->kernel; row++)
            if (row->draw == p->draw && row->store == p->store && (row->clamps || only_saturates))
                return row->kernel;
    return draw_kernels[p->draw].storing;
}

/* Whether a thread can walk these units in 32 bits: their groups have one high half, and their
 * places lie within 2^31 vectors. Indices only rise, so the first and last units bound them. */
static bool can_walk(const struct lattice *units)
{
    const struct lattice last = lattice_part(units, lattice_count(units) - 1, 1);
    return units->start.index >> 32 == last.start.index >> 32 &&
           lattice_reach(units) / GROUP_BYTES <= INT32_MAX;
}

/* As many units from the `first`th as one launch can take. A part with no more units than the grid
 * has threads always fits, since no thread takes a step. */
static struct lattice next_units(const struct lattice *units, uint64_t first, struct grid grid)
{
    struct lattice part = lattice_part(units, first, MAX_BOX_POINTS);
    while (lattice_count(&part) > (uint64_t)grid.blocks * grid.threads && !can_walk(&part))
        part = lattice_part(units, first, lattice_count(&part) / 2);
    return part;
}

/* The row is a whole number of units. */
static bool launch_units(const struct fill *fill, cuda_kernel kernel, struct lattice units,
                         struct lattice_axis row)
{
    const struct program *p = &fill->plan->program;
    row.extent /= elements_per_unit(p);
    row.stride = point_after((struct point){0}, row.stride, elements_per_unit(p));
    lattice_add_in_order(&units, row);
    units.start.index >>= p->group_shift;
    for (int axis = 0; axis < units.rank; axis++)
        units.axes[axis].stride.index >>= p->group_shift;

    struct launch launch = {.program = *p};
    for (uint64_t done = 0; done < lattice_count(&units);) {
        const struct lattice part = next_units(&units, done, fill->gpu->grid);
        if (!fill_start(fill, kernel, &launch, &part, 1))
            return false;
        done += lattice_count(&part);
    }
    return true;
}

static bool launch_general(const struct fill *fill, struct lattice rows, struct lattice_axis row)
{
    const struct program *p = &fill->plan->program;
    const uint64_t grain = min_u64(1U << p->group_shift, GROUP_BYTES / p->element_bytes);
    return fill_start_chunks(fill, draw_kernels[p->draw].general, &(struct launch){.program = *p},
                             rows, row, (uint32_t)grain);
}

/* A row is a run of consecutive indices. Where all the rows are dense and are aligned alike, their
 * middles are units. The general kernel makes the rest. */
static bool launch_rows(const struct fill *fill, struct lattice rows, const void *context)
{
    (void)context;
    const struct program *p = &fill->plan->program;
    const struct lattice_axis row = lattice_take_axis(&rows, (struct point){.index = 1});
    const struct point stride_bits = lattice_stride_bits(&rows);
    const uint64_t address = (uintptr_t)fill->out + rows.start.place;
    if (row.stride.place != p->element_bytes || address % p->element_bytes != 0 ||
        stride_bits.place % GROUP_BYTES != 0)
        return launch_general(fill, rows, row);

    struct lattice_axis head = row, middle = row, tail = row;
    head.extent = min_u64(row.extent, -address % GROUP_BYTES / p->element_bytes);
    tail.extent = (row.extent - head.extent) % elements_per_unit(p);
    middle.extent = row.extent - head.extent - tail.extent;
    struct lattice middles = rows, tails = rows;
    middles.start = point_after(rows.start, row.stride, head.extent);
    tails.start = point_after(middles.start, row.stride, middle.extent);
    const cuda_kernel kernel = unit_kernel(fill->plan, middles.start.index | stride_bits.index);
    if (!kernel || middle.extent == 0)
        return launch_general(fill, rows, row);
    return launch_general(fill, rows, head) && launch_units(fill, kernel, middles, middle) &&
           launch_general(fill, tails, tail);
}

bool launch_program(const struct fill *fill)
{
    struct point units[MAX_RANK] = {0};
    for (int axis = 0; axis < fill->plan->whole_rank; axis++)
        units[axis].index = fill->plan->strides[axis];
    const struct lattice whole = fill_lattice(fill, units);
    return fill_each_part(fill, &whole, launch_rows, NULL);
}
