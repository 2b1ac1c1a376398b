#include "proto/folders/zarr/array.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/spec/values.h"
#include "proto/wire/json_build.h"

/* These two are part of the promise: saved URLs rely on them. */
#define DEFAULT_CHUNK_BYTES ((uint64_t)16 << 20)
#define DEFAULT_CHUNK_SOURCE_VALUES ((uint64_t)1 << 29) /* behind a chunk of scales */
#define ABSENT (-1)

static bool set_view(bool *as_uint, struct text value, struct error *error)
{
    if (*as_uint)
        return fail_key(error, "view", "is given twice");
    *as_uint = text_is(text_trim(value), "uint");
    return *as_uint || fail_key(error, "view", "can only be uint");
}

static bool set_chunks(struct zarr_array *zarr, struct text value, int *chunk_rank,
                       struct error *error)
{
    if (*chunk_rank != ABSENT)
        return fail_key(error, "chunks", "is given twice");
    *chunk_rank = 0;
    return parse_extents(value, "chunks", zarr->chunk, chunk_rank, error);
}

static bool has_list(const struct request *request)
{
    const struct spec *spec = &request->spec;
    return spec->list.count > 0 || spec_has(spec, PARAM_SPECIALS);
}

static bool decode_one(struct zarr_array *zarr, struct text pair, int *chunk_rank, bool *as_uint,
                       struct error *error)
{
    struct text value = pair, name;
    text_split(&value, "=", &name);
    name = text_trim(name);
    if (!value.data && has_list(&zarr->request))
        return fail(error, STATUS_INVALID,
                    QUOTED ": commas separate keys here; write a list with ';', as in "
                           "weights=5;1;1, and extents with x",
                    QUOTE(name));
    if (!value.data && name.length > 0 && isdigit((unsigned char)name.data[0]))
        return fail_key(error, *chunk_rank == ABSENT ? "shape" : "chunks",
                        "commas separate keys here; write extents with x, as in shape=3x4");
    if (value.data && text_is(name, "view"))
        return set_view(as_uint, value, error);
    if (value.data && text_is(name, "chunks"))
        return set_chunks(zarr, value, chunk_rank, error);
    return decode_pair(&zarr->request, pair, error);
}

static bool decode_pairs(struct zarr_array *zarr, struct text spec, int *chunk_rank, bool *as_uint,
                         struct error *error)
{
    for (struct text pair; text_split(&spec, ",", &pair);)
        if (pair.length > 0 && !decode_one(zarr, pair, chunk_rank, as_uint, error))
            return false;
    return true;
}

static bool check_keys(const struct request *request, struct error *error)
{
    static const enum key refused[] = {KEY_SLICE, KEY_ORDER, KEY_FORMAT};
    for (size_t k = 0; k < COUNT_OF(refused); k++)
        if (request_has(request, refused[k]))
            return fail_key(error, key_info(refused[k])->name, "a Zarr URL takes none");
    return !request->random_seed ||
           fail_key(error, "seed", "cannot be random, or each chunk would be another tensor's");
}

/* Along an axis, the fewest elements that cover whole blocks of a quantised part. Otherwise 1. */
static uint64_t grain_along(const struct plan *plan, int axis)
{
    const struct quant_plan *quant = &plan->quant;
    if (!quant->is_used || makes_scales(quant) || axis < plan->rank - 2)
        return 1;
    if (axis == plan->rank - 2)
        return quant->block_rows;
    if (quant->packs_pairs && quant->block_columns % 2 == 0)
        return quant->block_columns / 2;
    return quant->block_columns;
}

/* At least 4, since a block has at most 2^20 values of at most 4 bytes. */
static uint64_t grains_in_default_chunk(const struct plan *plan)
{
    const struct quant_plan *quant = &plan->quant;
    uint64_t grains = DEFAULT_CHUNK_BYTES / plan->dtype->size;
    if (quant->is_used && makes_scales(quant))
        return min_u64(grains,
                       DEFAULT_CHUNK_SOURCE_VALUES / quant->block_rows / quant->block_columns);
    for (int axis = 0; axis < plan->rank; axis++)
        grains /= grain_along(plan, axis);
    return grains;
}

/* Whole trailing axes and an equal fraction of the next, counted in grains. So no two chunks
 * compute the same block, and where every grain is 1, a chunk is one contiguous run. */
static void default_chunks(struct zarr_array *zarr)
{
    const struct plan *plan = &zarr->plan;
    uint64_t capacity = grains_in_default_chunk(plan);
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        const uint64_t extent = plan->shape[axis] > 0 ? plan->shape[axis] : 1;
        const uint64_t grain = grain_along(plan, axis), grains = (extent - 1) / grain + 1;
        const uint64_t chunks = (grains - 1) / capacity + 1;
        zarr->chunk[axis] = min_u64(extent, ((grains - 1) / chunks + 1) * grain);
        capacity = chunks > 1 ? 1 : capacity / grains;
    }
}

static bool check_chunks(const struct zarr_array *zarr, int chunk_rank, struct error *error)
{
    uint64_t bytes = zarr->plan.dtype->size;
    if (chunk_rank != zarr->plan.rank)
        return fail_key(error, "chunks", "has %d axes, but the shape has %d", chunk_rank,
                        zarr->plan.rank);
    for (int axis = 0; axis < chunk_rank; axis++) {
        if (zarr->chunk[axis] == 0)
            return fail_key(error, "chunks", "extents must be at least 1");
        if (__builtin_mul_overflow(bytes, zarr->chunk[axis], &bytes) || bytes > MAX_CHUNK_BYTES)
            return fail_key(error, "chunks", "a chunk may have at most 256 MiB");
    }
    return true;
}

bool zarr_plan_chunk(const struct zarr_array *zarr, const uint64_t *index, struct plan *plan,
                     struct error *error)
{
    struct spec spec = zarr->plan.spec;
    for (int axis = 0; axis < zarr->plan.rank; axis++) {
        const uint64_t start = index[axis] * zarr->chunk[axis];
        spec.slices[axis] = (struct slice){
            .kind = SLICE_RANGE,
            .has_start = true,
            .has_stop = true,
            .start = (int64_t)start,
            .stop =
                (int64_t)(start + min_u64(zarr->plan.whole_shape[axis] - start, zarr->chunk[axis])),
            .step = 1,
        };
    }
    spec.gpu = NULL; /* resolved already */
    return plan_create(plan, &spec, error);
}

/* Not every generator can make every slice. Opening the array should say so, not some chunk deep in
 * a job. */
static bool check_corners(const struct zarr_array *zarr, struct error *error)
{
    uint64_t first[MAX_RANK] = {0}, last[MAX_RANK];
    struct plan plan;
    struct error cause;
    if (zarr->plan.count == 0)
        return true;
    for (int axis = 0; axis < zarr->plan.rank; axis++)
        last[axis] = (zarr->plan.shape[axis] - 1) / zarr->chunk[axis];
    return (zarr_plan_chunk(zarr, first, &plan, &cause) &&
            zarr_plan_chunk(zarr, last, &plan, &cause)) ||
           fail_key(error, "chunks", "each chunk is a %s", cause.detail);
}

static bool declare_unsigned(struct zarr_array *zarr, struct error *error)
{
    for (zarr->declared = dtypes; zarr->declared < dtypes + DTYPE_COUNT; zarr->declared++)
        if (zarr->declared->kind == KIND_UNSIGNED && zarr->declared->size == zarr->plan.dtype->size)
            return true;
    return fail_key(error, "view", "no unsigned integer is as wide as %s", zarr->plan.dtype->name);
}

bool zarr_parse(struct zarr_array *zarr, struct text spec, struct error *error)
{
    int chunk_rank = ABSENT;
    bool as_uint = false;
    zarr->request = (struct request){0};
    if (!decode_pairs(zarr, spec, &chunk_rank, &as_uint, error) ||
        !check_keys(&zarr->request, error) || !request_plan(&zarr->request, &zarr->plan, error))
        return false;
    /* Zarr's own float4 takes a byte for each number. */
    zarr->declared = zarr->plan.dtype->is_pair ? &dtypes[DTYPE_UINT8] : zarr->plan.dtype;
    if (chunk_rank == ABSENT)
        default_chunks(zarr);
    else if (!check_chunks(zarr, chunk_rank, error))
        return false;
    if (as_uint && !declare_unsigned(zarr, error))
        return false;
    return check_corners(zarr, error);
}

/* No chunk is ever missing. If a client mistakes an error for a missing chunk, NaN makes that
 * visible. */
static json_t *fill_value(const struct dtype *dtype)
{
    if (dtype->kind == KIND_COMPLEX)
        return json_pack("[s, s]", "NaN", "NaN");
    if (dtype->kind == KIND_FLOAT)
        return json_string("NaN");
    return dtype->kind == KIND_BOOL ? json_false() : json_integer(0);
}

json_t *zarr_array_document(const struct zarr_array *zarr)
{
    json_t *shape = json_array(), *chunk = json_array(), *names = json_array();
    for (int axis = 0; axis < zarr->plan.rank; axis++) {
        shape = json_with(shape, json_integer((json_int_t)zarr->plan.shape[axis]));
        chunk = json_with(chunk, json_integer((json_int_t)zarr->chunk[axis]));
        names = json_with(names, json_sprintf("dim_%d", axis));
    }
    struct error ignored;
    char *query = complete_query(&zarr->request, &zarr->plan, &ignored);
    json_t *array = json_pack("{s:i, s:s, s:s}", "zarr_format", 3, "node_type", "array",
                              "data_type", zarr->declared->name);
    array = json_put(array, "shape", shape);
    array = json_put(array, "fill_value", fill_value(zarr->declared));
    array = json_put(
        array, "chunk_grid",
        json_pack("{s:s, s:{s:o}}", "name", "regular", "configuration", "chunk_shape", chunk));
    array = json_put(array, "chunk_key_encoding", json_pack("{s:s}", "name", "default"));
    array = json_put(
        array, "codecs",
        json_pack("[{s:s, s:{s:s}}]", "name", "bytes", "configuration", "endian", "little"));
    array = json_put(array, "dimension_names", names);
    array =
        json_put(array, "attributes", json_pack("{s:s+}", "tensorwell_url", "/v1/tensor?", query));
    free(query);
    return array;
}

json_t *zarr_group_document(const struct zarr_array *zarr)
{
    return json_pack("{s:i, s:s, s:{}, s:{s:s, s:b, s:{s:o}}}", "zarr_format", 3, "node_type",
                     "group", "attributes", "consolidated_metadata", "kind", "inline",
                     "must_understand", false, "metadata", "tensor", zarr_array_document(zarr));
}
