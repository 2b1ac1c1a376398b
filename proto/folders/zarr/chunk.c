#include "proto/folders/zarr/chunk.h"

#include "proto/formats/tensor_file.h"
#include <stdlib.h>
#include <string.h>

struct padded {
    struct file output; /* first */
    struct file *inner;
    /* A row is the axes from `row_axis` on. Its first `row_filled` bytes are the tensor's, unless
     * the whole row is outside. */
    int row_axis;
    uint64_t row_bytes, row_filled;
    uint64_t chunk[MAX_RANK], filled[MAX_RANK];
    struct span pending; /* read from `inner` and not yet placed */
    uint8_t staging[128 << 10];
};

static bool row_is_inside(const struct padded *padded, uint64_t row)
{
    for (int axis = padded->row_axis - 1; axis >= 0; axis--) {
        if (row % padded->chunk[axis] >= padded->filled[axis])
            return false;
        row /= padded->chunk[axis];
    }
    return true;
}

static bool padded_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                        struct error *error)
{
    struct padded *padded = (struct padded *)output;
    struct span *pending = &padded->pending;
    const uint64_t at = output->position % padded->row_bytes;
    if (at >= padded->row_filled || !row_is_inside(padded, output->position / padded->row_bytes)) {
        span->length = min_u64(wanted, padded->row_bytes - at);
        span->data = memset(scratch, 0, span->length);
        return true;
    }
    if (pending->length == 0 &&
        !file_span_at(padded->inner, padded->inner->position, padded->staging,
                      sizeof padded->staging, pending, error))
        return false;
    wanted = min_u64(wanted, padded->row_filled - at);
    *span = (struct span){.data = pending->data, .length = min_u64(wanted, pending->length)};
    pending->data += span->length;
    pending->length -= span->length;
    return true;
}

/* How many of the tensor's own bytes come before a position in the chunk. */
static uint64_t inner_offset(const struct padded *padded, uint64_t position)
{
    uint64_t row = position / padded->row_bytes;
    uint64_t offset = min_u64(position % padded->row_bytes, padded->row_filled);
    uint64_t layer_bytes = padded->row_filled; /* of the tensor, for one step along the axis */
    for (int axis = padded->row_axis - 1; axis >= 0; axis--) {
        const uint64_t step = row % padded->chunk[axis];
        if (step < padded->filled[axis])
            offset += step * layer_bytes;
        else
            offset = padded->filled[axis] * layer_bytes;
        layer_bytes *= padded->filled[axis];
        row /= padded->chunk[axis];
    }
    return row > 0 ? layer_bytes : offset; /* past the last row is the end */
}

static bool padded_can_start(struct file *output, struct error *error)
{
    const struct padded *padded = (struct padded *)output;
    const uint64_t first = inner_offset(padded, output->position);
    const uint64_t length = inner_offset(padded, output->end) - first;
    return length == 0 || file_prepare(padded->inner, first, length, error);
}

static void padded_destroy(struct file *output)
{
    file_close(((struct padded *)output)->inner);
    free(output);
}

/* Takes `inner`, the plan's elements, and gives it back if they fill the chunk. */
static struct file *pad(const struct zarr_array *zarr, const struct plan *plan, struct file *inner,
                        struct error *error)
{
    static const struct file_kind kind = {
        .next = padded_next,
        .can_start = padded_can_start,
        .destroy = padded_destroy,
    };
    uint64_t unit = plan->dtype->size; /* the bytes of the trailing axes that are full */
    int axis = plan->rank - 1;
    for (; axis >= 0 && plan->shape[axis] == zarr->chunk[axis]; axis--)
        unit *= zarr->chunk[axis];
    if (axis < 0)
        return inner;
    struct padded *padded = malloc(sizeof *padded);
    if (!padded) {
        file_close(inner);
        fail_memory(error);
        return NULL;
    }
    padded->inner = inner;
    padded->row_axis = axis;
    padded->row_bytes = unit * zarr->chunk[axis];
    padded->row_filled = unit * plan->shape[axis];
    padded->pending = (struct span){0};
    memcpy(padded->chunk, zarr->chunk, sizeof padded->chunk);
    memcpy(padded->filled, plan->shape, sizeof padded->filled);
    uint64_t size = padded->row_bytes;
    while (axis > 0)
        size *= zarr->chunk[--axis];
    padded->output = output_of(&kind, size);
    padded->output.media_type = inner->media_type;
    padded->output.seekable = true;
    padded->output.identity = inner->identity;
    padded->output.device = inner->device;
    return &padded->output;
}

struct file *zarr_chunk_output(const struct zarr_array *zarr, const uint64_t *index,
                               struct engine *engine, struct error *error)
{
    struct plan plan;
    if (!zarr_plan_chunk(zarr, index, &plan, error))
        return NULL;
    struct file *inner = tensor_file(&zarr->request, &plan, engine, error);
    if (!inner)
        return NULL;
    return pad(zarr, &plan, inner, error);
}
