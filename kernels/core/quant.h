/* The quantisation of a plan, as plain data. docs/definitions.md defines its bytes.
 *
 * The plan's values are its *source*: a stack of matrices, each cut into blocks. A
 * block's greatest magnitude gives its scale, and a value with its block's scale gives a *code*.
 * The dtype float4_e2m1fn_x2 is the case in which a block is two values and has no scale. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernels/core/host_device.h"
#include "kernels/core/words.h"

#define MAX_BLOCK_VALUES ((uint64_t)1 << 20)

enum source_type {
    FROM_FLOAT32,
    FROM_BFLOAT16,
    FROM_FLOAT16
};

enum code_type {
    CODE_E2M1,
    CODE_E4M3,
    CODE_INT8,
    CODE_INT4
};

enum scale_rule {
    SCALE_NONE,
    SCALE_MX,     /* a power of two */
    SCALE_NVFP4,  /* an e4m3, under the global scale */
    SCALE_SOURCE, /* of `scale_type`, in which values are also divided */
};

/* The arithmetic of one kind of quantisation. */
struct quant_scheme {
    enum code_type code;
    enum scale_rule rule;
    float lowest, highest; /* of the codes' values */
    float reach;           /* a block's greatest magnitude, once scaled; not for powers of two */
    bool rounds_up;        /* a scale is the least power of two under which nothing clips */
};

struct quant_plan {
    bool is_used;
    bool packs_float4; /* the dtype is float4_e2m1fn_x2, with no `quant` */

    struct quant_scheme scheme;
    enum quant_part part;
    enum source_type source;
    enum source_type scale_type; /* the source's, or float32 */
    float global_scale;
    uint64_t rows, columns;             /* of a matrix */
    uint32_t block_rows, block_columns; /* no more than a matrix has */
    uint32_t output_bytes;              /* of an element */
    bool packs_pairs;                   /* an element is two codes */

    /* NULL, except in the plan of a tensor on the CPU, which owns them. */
    struct maxima_cache *cache;
    struct scale_table *table;
};

HOST_DEVICE bool makes_scales(const struct quant_plan *quant)
{
    return quant->part == PART_SCALES || quant->part == PART_SWIZZLED_SCALES;
}

HOST_DEVICE uint32_t source_bytes(enum source_type source)
{
    return source == FROM_FLOAT32 ? 4 : 2;
}
