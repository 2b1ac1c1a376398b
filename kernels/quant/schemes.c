/* Plans `quant`, and the keys that follow it. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/quant/lost_blocks.h"
#include "kernels/quant/plan.h"
#include "kernels/quant/regions.h"

#define WHOLE_ROW 0 /* as a block's columns */

static const struct scheme_info {
    struct quant_scheme scheme;
    enum dtype_id values;
    uint32_t block_rows, block_columns; /* under SCALE_SOURCE, the default */
} schemes[QUANT_COUNT] = {
    [QUANT_MXFP4] = {.scheme = {.code = CODE_E2M1, .rule = SCALE_MX, .lowest = -6, .highest = 6},
                     .values = DTYPE_E2M1_X2,
                     .block_rows = 1,
                     .block_columns = 32},
    [QUANT_MXFP8] =
        {.scheme = {.code = CODE_E4M3, .rule = SCALE_MX, .lowest = -448, .highest = 448},
         .values = DTYPE_E4M3,
         .block_rows = 1,
         .block_columns = 32},
    [QUANT_NVFP4] =
        {.scheme = {.code = CODE_E2M1, .rule = SCALE_NVFP4, .lowest = -6, .highest = 6, .reach = 6},
         .values = DTYPE_E2M1_X2,
         .block_rows = 1,
         .block_columns = 16},
    [QUANT_FP8] = {.scheme = {.code = CODE_E4M3,
                              .rule = SCALE_SOURCE,
                              .lowest = -448,
                              .highest = 448,
                              .reach = 448},
                   .values = DTYPE_E4M3,
                   .block_rows = 128,
                   .block_columns = 128},
    [QUANT_INT8] = {.scheme = {.code = CODE_INT8,
                               .rule = SCALE_SOURCE,
                               .lowest = -128,
                               .highest = 127,
                               .reach = 127.5F},
                    .values = DTYPE_INT8,
                    .block_rows = 1,
                    .block_columns = WHOLE_ROW},
    [QUANT_INT4] = {.scheme = {.code = CODE_INT4,
                               .rule = SCALE_SOURCE,
                               .lowest = -8,
                               .highest = 7,
                               .reach = 7.5F},
                    .values = DTYPE_UINT8,
                    .block_rows = 1,
                    .block_columns = 128},
};

static const struct scheme_info *info_of(const struct spec *spec)
{
    return &schemes[spec->params[PARAM_QUANT].word];
}

static const char *name_of(const struct spec *spec)
{
    return quant_words[spec->params[PARAM_QUANT].word].name;
}

static bool has_four_bits(const struct quant_scheme *scheme)
{
    return scheme->code == CODE_E2M1 || scheme->code == CODE_INT4;
}

static const struct dtype *dtype_of_scales(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    if (quant->scheme.rule == SCALE_MX)
        return &dtypes[DTYPE_E8M0];
    if (quant->scheme.rule == SCALE_NVFP4)
        return &dtypes[DTYPE_E4M3];
    return quant->scale_type == FROM_FLOAT32 ? &dtypes[DTYPE_FLOAT32] : plan->spec.dtype;
}

static bool choose_source(struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (spec->dist == DIST_BITS)
        return fail_key(error, "dist",
                        "bits holds NaN and infinity, which quant cannot scale; use another, such "
                        "as dist=normal");
    switch (dtype_id(spec->dtype)) {
    case DTYPE_FLOAT32:
        plan->quant.source = FROM_FLOAT32;
        return true;
    case DTYPE_BFLOAT16:
        plan->quant.source = FROM_BFLOAT16;
        return true;
    case DTYPE_FLOAT16:
        plan->quant.source = FROM_FLOAT16;
        return true;
    default:
        return fail_key(error, "dtype",
                        "with quant, this is the type of the values before they are quantised, and "
                        "must be float32, bfloat16 or float16, not %s",
                        spec->dtype->name);
    }
}

/* The key that puts NaN or infinity in the source, or NULL. Every draw saturates. */
static const char *non_finite_key(const struct spec *spec)
{
    const unsigned non_finite = 1U << SPECIAL_NAN | 1U << SPECIAL_INF | 1U << SPECIAL_MINUS_INF;
    if (spec_has(spec, PARAM_SPECIALS) && (spec->params[PARAM_SPECIALS].words & non_finite))
        return "specials";
    if (!isfinite(spec_real_or(spec, PARAM_VALUE, 0)))
        return "value";
    for (unsigned at = 0; spec_has(spec, PARAM_VALUES) && at < spec->list.count; at++)
        if (!isfinite(list_at(&spec->list, at).real))
            return "values";
    return NULL;
}

static bool resolve_global_scale(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    if (info_of(spec)->scheme.rule != SCALE_NVFP4) {
        if (spec_has(spec, PARAM_GLOBAL_SCALE))
            return fail_key(error, "global_scale", "is for quant=nvfp4; leave it out for %s",
                            name_of(spec));
        return true;
    }
    const double given = spec_has_word(spec, PARAM_GLOBAL_SCALE, GLOBAL_SCALE_AUTO)
                             ? fitted_global_scale(plan)
                             : spec_real_or(spec, PARAM_GLOBAL_SCALE, 1);
    /* Below a normal number, a scale divided by it could be infinite. */
    const double rounded = dtype_round(&dtypes[DTYPE_FLOAT32], given);
    if (!(rounded >= FLT_MIN && rounded <= FLT_MAX))
        return fail_key(error, "global_scale", "must be from %.2g to %.2g, not %g", FLT_MIN,
                        FLT_MAX, given);
    spec->params[PARAM_GLOBAL_SCALE] = (struct number){.form = NUMBER_REAL, .real = given};
    plan->quant.global_scale = (float)rounded;
    return true;
}

/* The default is left out of the planned spec, so that URLs from before this key stay canonical. */
static bool resolve_scale_rounding(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct quant_scheme *scheme = &plan->quant.scheme;
    if (!spec_has(spec, PARAM_SCALE_ROUNDING))
        return true;
    if (scheme->rule != SCALE_MX && scheme->code != CODE_E4M3)
        return fail_key(error, "scale_rounding", "is for mxfp4, mxfp8 and fp8; leave it out for %s",
                        name_of(spec));
    const unsigned given = spec->params[PARAM_SCALE_ROUNDING].word;
    const unsigned usual = scheme->rule == SCALE_MX ? ROUNDING_FLOOR : ROUNDING_NEAREST;
    scheme->rounds_up = given == ROUNDING_CEIL;
    if (given == usual)
        spec->params[PARAM_SCALE_ROUNDING].form = NUMBER_ABSENT;
    else if (!scheme->rounds_up)
        return fail_key(error, "scale_rounding", "must be %s or ceil for %s, not %s",
                        rounding_words[usual].name, name_of(spec), rounding_words[given].name);
    return true;
}

/* The key stays in the planned spec only if it changes the scales' type. */
static bool resolve_scale_dtype(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    struct quant_plan *quant = &plan->quant;
    if (spec_has(spec, PARAM_SCALE_DTYPE) && quant->scheme.rule != SCALE_SOURCE)
        return fail_key(error, "scale_dtype",
                        "is for fp8, int8 and int4; leave it out for %s, whose scales are %s",
                        name_of(spec), dtype_of_scales(plan)->name);
    const enum source_type types[] = {
        [SCALE_DTYPE_SOURCE] = quant->source,
        [SCALE_DTYPE_FLOAT32] = FROM_FLOAT32,
        [SCALE_DTYPE_BFLOAT16] = FROM_BFLOAT16,
        [SCALE_DTYPE_FLOAT16] = FROM_FLOAT16,
    };
    const unsigned given = spec_word(spec, PARAM_SCALE_DTYPE, SCALE_DTYPE_SOURCE);
    quant->scale_type = types[given];
    if (quant->scale_type != quant->source && quant->scale_type != FROM_FLOAT32)
        return fail_key(
            error, "scale_dtype", "%s scales need dtype=%s, not %s; use source or float32",
            scale_dtype_words[given].name, scale_dtype_words[given].name, spec->dtype->name);
    if (quant->scale_type == quant->source)
        spec->params[PARAM_SCALE_DTYPE].form = NUMBER_ABSENT;
    return true;
}

bool choose_scheme(struct plan *plan, struct error *error)
{
    struct spec *spec = &plan->spec;
    const struct scheme_info *info = info_of(spec);
    if (!choose_source(plan, error))
        return false;
    if (non_finite_key(spec))
        return fail_key(error, non_finite_key(spec),
                        "names NaN or infinity, which quant cannot scale; give finite values only");
    if (spec_has(spec, PARAM_BLOCK) && info->scheme.rule != SCALE_SOURCE)
        return fail_key(
            error, "block",
            "is for fp8, int8 and int4; leave it out for %s, whose blocks are 1x%" PRIu32,
            name_of(spec), info->block_columns);
    plan->quant.is_used = true;
    plan->quant.scheme = info->scheme;
    plan->quant.part = (enum quant_part)spec_word(spec, PARAM_PART, PART_VALUES);
    return resolve_scale_rounding(plan, error) && resolve_scale_dtype(plan, error);
}

/* The block given, or the default. A scheme that takes `block` gets the default in its spec. */
static struct number block_of(struct spec *spec)
{
    const struct scheme_info *info = info_of(spec);
    if (spec_has(spec, PARAM_BLOCK))
        return spec->params[PARAM_BLOCK];
    struct number block = {
        .form = NUMBER_EXTENTS, .rows = info->block_rows, .columns = info->block_columns};
    if (info->block_columns == WHOLE_ROW)
        block = (struct number){.form = NUMBER_WORD, .word = BLOCK_ROW};
    if (info->scheme.rule == SCALE_SOURCE)
        spec->params[PARAM_BLOCK] = block;
    return block;
}

static uint32_t fitted(uint64_t block, uint64_t extent)
{
    return extent > 0 ? (uint32_t)min_u64(block, extent) : 1;
}

static bool resolve_block(struct plan *plan, struct error *error)
{
    struct quant_plan *quant = &plan->quant;
    const struct number block = block_of(&plan->spec);
    uint64_t rows = 1, columns = quant->columns > 0 ? quant->columns : 1;
    if (block.form == NUMBER_EXTENTS) {
        rows = block.rows;
        columns = block.columns;
    } else if (columns > MAX_BLOCK_VALUES) {
        return fail_key(error, "block",
                        "a row has %" PRIu64 " elements, and a block at most 2^20; give a smaller "
                        "one, as in block=1x128",
                        columns);
    }
    if (rows == 0 || columns == 0 || rows > MAX_BLOCK_VALUES / columns)
        return fail_key(error, "block",
                        "must have from 1 to 2^20 elements, unlike %" PRIu64 "x%" PRIu64, rows,
                        columns);

    const bool is_packed = has_four_bits(&quant->scheme);
    const bool may_be_partial = quant->scheme.rule == SCALE_SOURCE && !is_packed;
    if (!may_be_partial && quant->columns % columns != 0)
        return fail_key(error, "shape",
                        "the last extent, %" PRIu64 ", must be a multiple of %" PRIu64
                        ", the width of a block of %s",
                        quant->columns, columns, name_of(&plan->spec));
    if (is_packed && quant->columns % 2 != 0)
        return fail_key(error, "shape",
                        "the last extent, %" PRIu64 ", must be even: %s packs two values in a byte",
                        quant->columns, name_of(&plan->spec));
    quant->block_rows = fitted(rows, quant->rows);
    quant->block_columns = fitted(columns, quant->columns);
    return true;
}

static void shape_scales(struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    const int last = plan->whole_rank - 1;
    plan->dtype = dtype_of_scales(plan);
    plan->whole_shape[last] = divide_up(quant->columns, quant->block_columns);
    if (last > 0)
        plan->whole_shape[last - 1] = divide_up(quant->rows, quant->block_rows);
}

/* `unit` is the bytes of each element of the shape. */
static bool check_size(const struct plan *plan, uint64_t unit, struct error *error)
{
    return has_at_most(plan->whole_shape, plan->whole_rank, INT64_MAX / unit) ||
           fail_key(error, "shape", "the whole of part %s must be under 2^63 bytes",
                    part_words[plan->quant.part].name);
}

static bool shape_swizzled_scales(struct plan *plan, struct error *error)
{
    if (plan->quant.scheme.rule == SCALE_SOURCE)
        return fail_key(error, "part",
                        "swizzled_scales is for mxfp4, mxfp8 and nvfp4; for %s, use part=scales",
                        name_of(&plan->spec));
    if (plan->whole_rank < 2)
        return fail_key(error, "part",
                        "swizzled_scales needs a shape of at least 2 axes; give shape=1,%" PRIu64
                        ", or use part=scales",
                        plan->quant.columns);
    shape_scales(plan);
    uint64_t *tiles = &plan->whole_shape[plan->whole_rank - 2];
    tiles[0] = divide_up(tiles[0], SWIZZLE_ROWS);
    tiles[1] = divide_up(tiles[1], SWIZZLE_COLUMNS);
    if (!check_size(plan, SWIZZLE_TILE, error))
        return false;
    const uint64_t length = matrix_count(&plan->spec) * tiles[0] * tiles[1] * SWIZZLE_TILE;
    memset(plan->whole_shape, 0, sizeof plan->whole_shape);
    plan->whole_rank = 1;
    plan->whole_shape[0] = length;
    return true;
}

static bool check_default_global_scale(const struct plan *plan, struct error *error)
{
    struct lost_blocks lost;
    if (plan->quant.scheme.rule != SCALE_NVFP4 || !loses_blocks(plan, &lost))
        return true;
    return fail_key(
        error, "global_scale",
        "without it, about %.1f%% of the blocks would %s; give global_scale=auto, which "
        "is %.9g here. With global_scale=1 the values stay as they are",
        lost.percent, lost.fate, fitted_global_scale(plan));
}

bool plan_scheme(struct plan *plan, struct error *error)
{
    struct quant_plan *quant = &plan->quant;
    if (plan->spec.rank == 0)
        return fail_key(error, "shape", "quant needs at least one axis, as in shape=128");
    const bool states_global_scale = spec_has(&plan->spec, PARAM_GLOBAL_SCALE);
    if (!resolve_global_scale(plan, error) || !resolve_block(plan, error))
        return false;
    if (!states_global_scale && !check_default_global_scale(plan, error))
        return false;
    switch (quant->part) {
    case PART_SWIZZLED_SCALES:
        return shape_swizzled_scales(plan, error);
    case PART_SCALES:
        shape_scales(plan);
        return check_size(plan, plan->dtype->size, error);
    case PART_DEQUANTIZED:
        plan->dtype = &dtypes[DTYPE_FLOAT32];
        return check_size(plan, plan->dtype->size, error);
    default:
        plan->dtype = &dtypes[info_of(&plan->spec)->values];
        quant->packs_pairs = has_four_bits(&quant->scheme);
        if (quant->packs_pairs)
            plan->whole_shape[plan->whole_rank - 1] /= 2;
        return true;
    }
}
