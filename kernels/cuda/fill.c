#include "kernels/cuda/fill.h"

bool fill_start(const struct fill *fill, cuda_kernel kernel, struct launch *launch,
                const struct lattice *points, uint32_t team_threads)
{
    const struct grid grid = fill->gpu->grid;
    const uint32_t teams = grid.threads > team_threads ? grid.threads / team_threads : 1;
    launch->out = fill->out;
    launch->skip = fill->skip;
    launch->trim = fill->trim;
    launch->teams = teams;
    launch->box = box_of(points, (uint64_t)grid.blocks * teams);
    const unsigned blocks = (unsigned)divide_up(launch->box.walks, teams);
    const cudaError_t result =
        gpu_start(kernel, launch, blocks, teams * team_threads, fill->stream);
    return gpu_check(fill->gpu, result, "cudaLaunchKernel", fill->error);
}

struct lattice fill_lattice(const struct fill *fill, const struct point *units)
{
    const struct plan *plan = fill->plan;
    struct lattice lattice = {.start.place = fill->origin};
    for (int k = 0; k < plan->whole_rank; k++) {
        const int axis = plan->spec.column_major ? k : plan->whole_rank - 1 - k;
        const int64_t place = layout_place(fill->layout, lattice_count(&lattice));
        lattice_add_slice(&lattice, &plan->spec.slices[axis], units[axis], (uint64_t)place);
    }
    return lattice;
}

bool fill_each_part(const struct fill *fill, const struct lattice *whole, part_launcher *launch,
                    const void *context)
{
    for (uint64_t done = 0; done < fill->count;) {
        const struct lattice part = lattice_part(whole, fill->first + done, fill->count - done);
        if (!launch(fill, part, context))
            return false;
        done += lattice_count(&part);
    }
    return true;
}

/* The most elements by which any row starts after a multiple of the grain. */
static uint64_t greatest_lead(const struct lattice *rows, uint32_t grain)
{
    if (lattice_stride_bits(rows).index % grain != 0)
        return grain - 1;
    return rows->start.index % grain;
}

bool fill_start_chunks(const struct fill *fill, cuda_kernel kernel, struct launch *launch,
                       struct lattice rows, struct lattice_axis row, uint32_t grain)
{
    if (row.extent == 0)
        return true;
    const uint32_t size = fill->plan->dtype->size, per_chunk = GROUP_BYTES / size;
    const uint64_t address_bits = ((uintptr_t)fill->out + rows.start.place) | row.stride.place |
                                  lattice_stride_bits(&rows).place;
    const uint64_t size_bits = address_bits | size | 8 | fill->skip | fill->trim;
    launch->chunks.row_length = (uint32_t)row.extent;
    launch->chunks.grain = grain;
    launch->chunks.element_shift = (uint32_t)__builtin_ctz(size);
    launch->chunks.store_bytes = (uint32_t)(size_bits & -size_bits);
    launch->chunks.element_stride = row.stride.place;
    launch->chunks.is_dense = row.stride.place == size;

    row.stride.across = 1;
    const struct lattice_axis chunks = {
        .extent = divide_up(greatest_lead(&rows, grain) + row.extent, per_chunk),
        .stride = point_after((struct point){0}, row.stride, per_chunk),
    };
    lattice_add_in_order(&rows, chunks);
    return fill_start(fill, kernel, launch, &rows, 1);
}
