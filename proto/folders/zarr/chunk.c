/* A Zarr chunk always has its full shape, so one at the array's edge is padded along every axis. */
#include "proto/folders/zarr/array.h"
#include "proto/formats/segment.h"
#include "proto/formats/tensor_file.h"

/* The file's tensor is the slice of the array that lies in the chunk. */
struct zarr_chunk {
    struct file file;
    const struct zarr_array *array;
    uint64_t index[MAX_RANK];
    /* A row is the axes from `row_axis` on. Its first `row_filled` bytes are the tensor's, unless
     * the entire row is outside the array. */
    int row_axis;
    uint64_t row_bytes, row_filled;
};

/* How many of the tensor's bytes come before an offset in the chunk. *is_inside is whether the
 * offset's row has any. */
static uint64_t tensor_offset(const struct zarr_chunk *chunk, uint64_t offset, bool *is_inside)
{
    const uint64_t *extents = chunk->array->chunk, *filled = chunk->file.tensor->plan.shape;
    uint64_t row = offset / chunk->row_bytes;
    uint64_t before = min_u64(offset % chunk->row_bytes, chunk->row_filled);
    uint64_t layer_bytes = chunk->row_filled; /* of the tensor, for one step along the axis */
    *is_inside = true;
    for (int axis = chunk->row_axis - 1; axis >= 0; axis--) {
        const uint64_t step = row % extents[axis];
        if (step < filled[axis]) {
            before += step * layer_bytes;
        } else {
            before = filled[axis] * layer_bytes;
            *is_inside = false;
        }
        layer_bytes *= filled[axis];
        row /= extents[axis];
    }
    return before;
}

static struct segment chunk_segment_at(const struct file *file, const struct segment_query *query)
{
    const struct zarr_chunk *chunk = (const struct zarr_chunk *)file;
    const uint64_t at = query->offset % chunk->row_bytes;
    bool is_inside = at < chunk->row_filled;
    const uint64_t offset = is_inside ? tensor_offset(chunk, query->offset, &is_inside) : 0;
    if (!is_inside)
        return zeros_segment(chunk->row_bytes - at);
    return (struct segment){
        .kind = SEGMENT_TENSOR,
        .length = chunk->row_filled - at,
        .offset = offset,
        .stop = query->end == file->size ? file->tensor->plan.bytes
                                         : tensor_offset(chunk, query->end, &is_inside),
    };
}

static struct stored_tensor chunk_describe(const struct file *file, size_t number)
{
    (void)number;
    return describe_plan(&((const struct zarr_chunk *)file)->array->plan, "tensor");
}

static uint64_t chunk_unslice(const struct file *file, uint64_t element)
{
    const struct zarr_chunk *chunk = (const struct zarr_chunk *)file;
    const struct plan *slice = &file->tensor->plan;
    uint64_t in_array = 0, stride = 1;
    for (int axis = slice->rank - 1; axis >= 0; axis--) {
        const uint64_t start = chunk->index[axis] * chunk->array->chunk[axis];
        in_array += (start + element % slice->shape[axis]) * stride;
        element /= slice->shape[axis];
        stride *= chunk->array->plan.shape[axis];
    }
    return in_array;
}

/* A row is the trailing axes that are full, and the next axis. */
static void measure(struct zarr_chunk *chunk, const struct plan *slice)
{
    const uint64_t *extents = chunk->array->chunk;
    int axis = slice->rank;
    chunk->row_bytes = chunk->row_filled = slice->dtype->size;
    while (axis > 0 && chunk->row_bytes == chunk->row_filled) {
        axis--;
        chunk->row_bytes *= extents[axis];
        chunk->row_filled *= slice->shape[axis];
    }
    chunk->row_axis = axis;
    chunk->file.interleaved = axis > 0 ? 1 : 0;
    chunk->file.size = chunk->row_bytes;
    while (axis > 0)
        chunk->file.size *= extents[--axis];
}

struct file *zarr_chunk_file(const struct zarr_array *array, const uint64_t index[MAX_RANK],
                             struct engine *engine, struct error *error)
{
    static const struct file_kind kind = {
        .segment_at = chunk_segment_at,
        .describe = chunk_describe,
        .unslice = chunk_unslice,
    };
    struct zarr_chunk *chunk = file_create(&kind, sizeof *chunk, error);
    struct plan slice;
    if (!chunk)
        return NULL;
    if (!zarr_plan_chunk(array, index, &slice, error) ||
        !file_open_tensor(&chunk->file, &array->request, &slice, engine, error)) {
        file_close(&chunk->file);
        return NULL;
    }
    chunk->array = array;
    for (int axis = 0; axis < slice.rank; axis++)
        chunk->index[axis] = index[axis];
    measure(chunk, &slice);
    return &chunk->file;
}
