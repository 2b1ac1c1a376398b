/* The interface between the host's C and the kernels. Any grid gives the same bytes. */
#pragma once

#include <assert.h>

#include "kernels/core/mismatches.h"
#include "kernels/core/overlay.h"
#include "kernels/core/program.h"
#include "kernels/cuda/box.h"
#include "kernels/cuda/quant/kernels.h"

#define MAX_BLOCK_THREADS 256

/* A *chunk* is 16 bytes of consecutive elements, of which those that lie in its row are written, to
 * any places. A chunk starts at its point's index, rounded down to a multiple of `grain`. */
struct chunks {
    uint32_t row_length;     /* in elements */
    uint32_t grain;          /* a power of two, of which a chunk's index is a multiple */
    uint32_t element_shift;  /* log2 of an element's bytes */
    uint32_t store_bytes;    /* what every element's address is aligned to, up to 8 */
    uint64_t element_stride; /* between the places of neighbours in a row */
    bool is_dense;           /* that stride is an element's size */
    uint32_t half;           /* in an overlay of pairs, which half of each byte to change */
};

struct launch {
    uint8_t *out;
    struct box box;
    /* A launch of a single element may leave out this many of its first and last bytes. */
    uint32_t skip, trim;
    uint32_t teams; /* how many walks a thread block has */
    union {
        struct chunks chunks;
        struct quant_launch blocks;
    };
    const uint8_t *from; /* what is scattered or compared; the box's indices count its elements */
    struct program program;
    struct overlay overlay;
    struct mismatches *mismatches; /* what the comparing kernel adds to */
    uint64_t from_position;        /* of the first element of `from` */
};

static_assert(sizeof(struct launch) <= 4096, "older drivers pass a kernel no more");

typedef void (*cuda_kernel)(struct launch launch);

/* NULL where no plan needs the kernel. A *unit* is 16 aligned bytes from consecutive groups, or the
 * 32 bytes of one widened group. In a box of units, indices count groups, no walk carries into a
 * group's high half, and none goes further than 2^31 vectors. */
struct draw_kernels {
    cuda_kernel general; /* makes chunks; the others make units */
    cuda_kernel plain;   /* the draw's values are final */
    cuda_kernel storing; /* they go through the program's adjustment and store */
};

/* A kernel for one draw and one narrow float, with no adjustment. A unit's groups must start at a
 * multiple of their number. */
struct packing_kernel {
    enum draw draw;
    enum store store;
    bool clamps; /* if not, it only saturates at the dtype's range */
    cuda_kernel kernel;
};

#ifdef __cplusplus
extern "C" {
#endif
extern const struct draw_kernels draw_kernels[DRAW_COUNT];
extern const struct packing_kernel packing_kernels[]; /* ends with a row without a kernel */
extern const cuda_kernel scatter_kernel, compare_kernel, quant_kernels[QUANT_KERNEL_COUNT];
extern const cuda_kernel overlay_kernel, triangle_kernel; /* the second, for a triangle alone */
#ifdef __cplusplus
}
#endif
