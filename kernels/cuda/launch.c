/* Where work enters the launch code: a fill goes to its layers, and a kernel to CUDA. */
#include "kernels/cuda/fill.h"

cudaError_t gpu_start(cuda_kernel kernel, struct launch *launch, unsigned blocks, unsigned threads,
                      cudaStream_t stream)
{
    return cudaLaunchKernel(__extension__(const void *) kernel, (dim3){blocks, 1, 1},
                            (dim3){threads, 1, 1}, (void *[]){launch}, 0, stream);
}

static bool launch_fill(const struct fill *fill)
{
    if (fill->plan->quant.is_used)
        return launch_quantised(fill);
    return launch_program(fill) && (!fill->plan->overlay.is_used || launch_overlay(fill));
}

/* An element that the range cuts is a fill of its own. */
bool gpu_launch_bytes(struct gpu *gpu, const struct plan *plan, uint64_t offset, uint64_t length,
                      uint8_t *out, cudaStream_t stream, struct error *error)
{
    const uint32_t size = plan->dtype->size;
    const struct layout dense = {.rank = 1, .axes = {{.extent = plan->count, .stride = size}}};
    struct fill fill = {
        .gpu = gpu,
        .stream = stream,
        .error = error,
        .plan = plan,
        .out = out,
        .origin = -offset,
        .layout = &dense,
    };
    for (const uint64_t end = offset + length; offset < end;) {
        const bool is_cut = offset % size != 0 || end - offset < size;
        fill.first = offset / size;
        fill.count = is_cut ? 1 : (end - offset) / size;
        fill.skip = (uint32_t)(offset % size);
        offset = (fill.first + fill.count) * size;
        fill.trim = (uint32_t)(offset - min_u64(offset, end));
        if (!launch_fill(&fill))
            return false;
    }
    return true;
}

bool gpu_launch(struct gpu *gpu, const struct plan *plan, uint64_t first, uint64_t count, void *out,
                cudaStream_t stream, struct error *error)
{
    const size_t size = plan->dtype->size;
    return gpu_launch_bytes(gpu, plan, first * size, count * size, out, stream, error);
}

static bool launch_elements_of(const struct fill *fill, struct lattice part, const void *context)
{
    const struct strided_fill *job = context;
    struct launch launch = {
        .from = job->from, .from_position = job->first, .mismatches = job->mismatches};
    return fill_start_chunks(fill, job->mismatches ? compare_kernel : scatter_kernel, &launch, part,
                             (struct lattice_axis){.extent = 1}, 1);
}

/* Scatters or compares `job->from`. An element's index is its position, less the first. */
static bool launch_elements(const struct fill *fill, const struct strided_fill *job)
{
    struct lattice whole = fill_lattice(fill, (struct point[MAX_RANK]){0});
    uint64_t stride = 1;
    for (int axis = 0; axis < whole.rank; axis++) {
        whole.axes[axis].stride.index = stride;
        stride *= whole.axes[axis].extent;
    }
    whole.start.index = -fill->first;
    return fill_each_part(fill, &whole, launch_elements_of, job);
}

bool gpu_launch_strided(struct gpu *gpu, const struct strided_fill *job, cudaStream_t stream,
                        struct error *error)
{
    const struct fill fill = {
        .gpu = gpu,
        .stream = stream,
        .error = error,
        .plan = job->plan,
        .first = job->first,
        .count = job->count,
        .out = job->target->memory,
        .layout = job->layout,
    };
    return job->from ? launch_elements(&fill, job) : launch_fill(&fill);
}

/* Asking about a kernel loads it. Accepts NULL. */
static bool load(struct gpu *gpu, cuda_kernel kernel, struct error *error)
{
    struct cudaFuncAttributes attributes;
    return !kernel || GPU_CALL(gpu, error, cudaFuncGetAttributes, &attributes,
                               __extension__(const void *) kernel);
}

bool gpu_load_kernels(struct gpu *gpu, struct error *error)
{
    for (const struct draw_kernels *row = draw_kernels; row < draw_kernels + DRAW_COUNT; row++)
        if (!load(gpu, row->general, error) || !load(gpu, row->plain, error) ||
            !load(gpu, row->storing, error))
            return false;
    for (const struct packing_kernel *row = packing_kernels; row->kernel; row++)
        if (!load(gpu, row->kernel, error))
            return false;
    for (size_t k = 0; k < QUANT_KERNEL_COUNT; k++)
        if (!load(gpu, quant_kernels[k], error))
            return false;
    return load(gpu, overlay_kernel, error) && load(gpu, triangle_kernel, error) &&
           load(gpu, scatter_kernel, error) && load(gpu, compare_kernel, error);
}

cudaError_t gpu_launch_nothing(void *out, cudaStream_t stream)
{
    return gpu_start(draw_kernels[DRAW_BITS].general, &(struct launch){.out = out}, 1, 1, stream);
}
