/* Compiled once for each instruction set, with LANES_HEADER and ISA_NAME defined. */
#include LANES_HEADER

#include "kernels/generators/stages.h"
#include "kernels/cpu/isa.h"

#include "kernels/cpu/fused.h"
#include "kernels/generators/torch_cpu/stages.h"

LANE_FN struct groups consecutive(const struct groups *groups)
{
    return (struct groups){.first = groups->first, .destination = groups->destination};
}

/* The two calls let the compiler hoist whatever consecutive groups have in common. */
#define DEFINE_SOURCE(id, source, ...)                                                             \
    static void run_##id(const struct program *restrict p, const struct groups *groups,            \
                         size_t count, uint8_t *out)                                               \
    {                                                                                              \
        if (groups->low)                                                                           \
            source(p, *groups, count, out);                                                        \
        else                                                                                       \
            source(p, consecutive(groups), count, out);                                            \
    }

#define DEFINE_STAGE(id, stage, ...)                                                               \
    static void run_##id(const struct program *restrict p, const uint8_t *in, size_t count,        \
                         uint8_t *out)                                                             \
    {                                                                                              \
        stage(p, in, count, out);                                                                  \
    }

SOURCE_DRAWS(DEFINE_SOURCE)
TRANSFORM_DRAWS(DEFINE_STAGE)
STORES(DEFINE_STAGE)
DEFINE_SOURCE(FUSED_UNIFORM32, fused_uniform32, )
DEFINE_SOURCE(FUSED_NORMAL32, fused_normal32, )
DEFINE_STAGE(ADJUST32, adjust_f32, )
DEFINE_STAGE(ADJUST64, adjust_f64, )

static void run_any_uniform32(const struct program *p, const struct groups *groups, size_t count,
                              uint8_t *out)
{
    if (p->scale.f32 >= LEAST_FUSED_SCALE) {
        run_FUSED_UNIFORM32(p, groups, count, out);
    } else {
        run_DRAW_BITS(p, groups, count, out);
        run_DRAW_UNIFORM32(p, out, count, out);
    }
}

static void run_any_normal32(const struct program *p, const struct groups *groups, size_t count,
                             uint8_t *out)
{
    for (size_t at = 0; at < count; at += PLANE_GROUPS) {
        const struct groups rest = {
            .first = groups->first + at,
            .low = groups->low ? groups->low + at : NULL,
            .high = groups->low ? groups->high + at : NULL,
            .destination = groups->destination ? groups->destination + at * p->group_bytes : NULL,
        };
        run_FUSED_NORMAL32(p, &rest, min_u64(PLANE_GROUPS, count - at), out + at * GROUP_BYTES);
    }
}

#define SOURCE_ROW(id, ...) [id] = {.source = run_##id},
#define TRANSFORM_ROW(id, function, values, use, from)                                             \
    [id] = {.source = run_##from,                                                                  \
            .transform = run_##id,                                                                 \
            .adjust = (values) == VALUES_F32 ? run_ADJUST32 : run_ADJUST64},
#define STORE_ROW(id, ...) [id] = run_##id,

extern const struct overlay_operations OF_ISA(overlay_operations);
extern const struct quant_operations OF_ISA(quant_operations);

const struct stages OF_ISA(stages) = {
    .walk_view = OF_ISA(walk_view),
    .batch = BATCH,
    .draws = {SOURCE_DRAWS(SOURCE_ROW) TRANSFORM_DRAWS(TRANSFORM_ROW)},
    .fused = {[DRAW_UNIFORM32] = run_any_uniform32, [DRAW_NORMAL32] = run_any_normal32},
    .stores = {STORES(STORE_ROW)},
    .torch_cpu = &torch_cpu_operations,
    .overlay = &OF_ISA(overlay_operations),
    .quant = &OF_ISA(quant_operations),
};
