/* The stages compiled for one instruction set, and the loop that drives them over a view. */
#pragma once

#include "kernels/core/plan.h"

typedef void source_fn(const struct program *p, const struct groups *groups, size_t count,
                       uint8_t *out);
typedef void stage_fn(const struct program *p, const uint8_t *in, size_t count, uint8_t *out);

struct stages;
typedef void walk_fn(const struct stages *stages, const struct program *program,
                     const struct view *view, uint64_t first, uint64_t count, uint8_t *out);
walk_fn scalar_walk_view, avx2_walk_view, avx512_walk_view, neon_walk_view;

struct stages {
    walk_fn *walk_view;
    size_t batch; /* a stage takes a multiple of this many groups */
    struct {
        source_fn *source;
        stage_fn *transform; /* NULL where the source makes the values */
        stage_fn *adjust;
    } draws[DRAW_COUNT];
    source_fn *fused[DRAW_COUNT]; /* NULL, or a source and its transform in one */
    stage_fn *stores[STORE_COUNT];
    const struct torch_cpu_operations *torch_cpu;
    const struct overlay_operations *overlay;
    const struct quant_operations *quant;
};

/* In a file that is compiled once for each instruction set: OF_ISA(stages) is avx2_stages. */
#define OF_ISA(name) JOIN_EXPANDED(ISA_NAME, name)
#define JOIN_EXPANDED(first, second) JOIN(first, second)
#define JOIN(first, second) first##_##second

struct isa {
    const char *name;
    const struct stages *stages; /* NULL if not compiled for this architecture */
    bool (*supported)(void);
};

/* Fastest first. The last is scalar, the reference. */
#define ISA_COUNT 4
extern const struct isa isas[ISA_COUNT];
extern const struct stages scalar_stages, avx2_stages, avx512_stages, neon_stages;

bool isa_usable(const struct isa *isa);
const struct isa *isa_fastest(void); /* of the usable ones */

/* Writes `count` elements of the plan's output, from position `first`, on the calling thread. */
void walk(const struct stages *stages, const struct plan *plan, uint64_t first, uint64_t count,
          uint8_t *out);
/* The same for what a program alone makes of a view. */
static inline void walk_view(const struct stages *stages, const struct program *program,
                             const struct view *view, uint64_t first, uint64_t count, uint8_t *out)
{
    stages->walk_view(stages, program, view, first, count, out);
}
