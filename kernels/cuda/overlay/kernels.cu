/* The overlay's CUDA kernels. They run after those that made the values, and a thread takes a
 * chunk. */
#include "kernels/cuda/chunk.h"
#include "kernels/cuda/overlay/thread.h"

/* From a bit for each element of 8 bytes, a mask of those elements' bytes. A product moves each bit
 * to its element's lowest, and a second one spreads it. */
LANE_FN uint64_t mask_of(uint32_t bits, uint32_t element_shift)
{
    uint32_t words[2];
    UNROLL
    for (uint32_t k = 0; k < 2; k++) {
        if (element_shift == 0)
            words[k] = bits_to_bytes((bits >> 4 * k) & 0xfU) * 0xffU;
        else if (element_shift == 1)
            words[k] = ((((bits >> 2 * k) & 0x3U) * 0x00008001U) & 0x00010001U) * 0xffffU;
        else
            words[k] = -((bits >> (element_shift == 2 ? k : 0)) & 1U);
    }
    return (uint64_t)words[1] << 32 | words[0];
}

/* Memory is read only if some elements stay and some do not. */
LANE_FN void erase_in_vector(struct vector *out, uint32_t zeros, uint32_t element_shift)
{
    const uint32_t elements = GROUP_BYTES >> element_shift, all = (1U << elements) - 1;
    struct vector vector = {0, 0};
    if ((zeros & all) == 0)
        return;
    if ((zeros & all) != all) {
        vector = *out;
        vector.low &= ~mask_of(zeros, element_shift);
        vector.high &= ~mask_of(zeros >> elements / 2, element_shift);
    }
    *out = vector;
}

LANE_FN void overwrite_element(const struct launch *launch, uint64_t place, uint64_t bits)
{
    if (launch->overlay.is_of_pairs) {
        store_half_byte(launch->out + (int64_t)place, launch->chunks.half, (uint32_t)bits);
        return;
    }
    const uint32_t size = 1U << launch->chunks.element_shift;
    const struct chunk element = {{0, place, 0, 0, 0, 0}, launch->skip, size - launch->trim};
    const struct vector vector = {bits, 0};
    store_elements(launch, element, vector);
}

LANE_FN void overlay_chunks(bool is_random, uint32_t element_shift, const struct launch *launch)
{
    EACH_POINT (walker, &launch->box) {
        const struct point point = walker.point;
        const uint32_t per_chunk = GROUP_BYTES >> element_shift;
        const uint32_t count = min_u32(launch->chunks.row_length - point.across, per_chunk);
        struct marks marks = {0, 0};
        if (is_random)
            marks = marks_from(&launch->overlay, point, count);
        else
            marks.zeros = outside_triangle(&launch->overlay.triangle, point.diagonal);
        uint8_t *out = launch->out + (int64_t)point.place;
        if (launch->chunks.is_dense && count == per_chunk && (uintptr_t)out % GROUP_BYTES == 0 &&
            marks.specials == 0) {
            erase_in_vector((struct vector *)out, marks.zeros, element_shift);
            continue;
        }
        NO_UNROLL
        for (uint32_t k = 0; k < count; k++) {
            uint64_t bits = 0;
            if (apply_mark(&launch->overlay, marks, k, &bits))
                overwrite_element(launch, point.place + k * launch->chunks.element_stride, bits);
        }
    }
}

/* Each size of element has its own copy of the loop, in which that size is a constant. */
LANE_FN void overlay_any_size(bool is_random, const struct launch *launch)
{
    UNROLL
    for (uint32_t element_shift = 0; element_shift < 4; element_shift++)
        if (launch->chunks.element_shift == element_shift)
            overlay_chunks(is_random, element_shift, launch);
}

KERNEL(overlay_any, MAX_BLOCK_THREADS, 1, overlay_any_size(true, &launch))
KERNEL(overlay_triangle, MAX_BLOCK_THREADS, 1, overlay_any_size(false, &launch))
const cuda_kernel overlay_kernel = overlay_any, triangle_kernel = overlay_triangle;
