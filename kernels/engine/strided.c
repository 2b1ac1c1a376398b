#include "kernels/engine/strided.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels/cpu/scatter.h"
#include "kernels/engine/reader.h"
#include "kernels/engine/strided_gpu.h"

/* A piece stays in the cache until it is copied. Every element size divides it. */
#define PIECE_BYTES ((size_t)512 << 10)

/* The device's other threads make the next pieces while this one copies. */
static bool fill_strided_host(struct tensor *tensor, const struct layout *layout, uint64_t first,
                              uint64_t count, uint8_t *array, struct error *error)
{
    const size_t size = tensor->plan.dtype->size;
    const size_t capacity = min_u64(count * size, PIECE_BYTES);
    uint8_t *scratch = malloc(capacity);
    if (!scratch)
        return fail_memory(error);
    struct reader reader;
    reader_open(&reader, tensor, first * size, count * size);
    bool ok = true;
    for (uint64_t done = 0; ok && done < count;) {
        struct span piece;
        ok = reader_next(&reader, scratch, capacity, &piece, error);
        if (ok) {
            scatter(layout, size, first + done, piece.length / size, piece.data, array);
            done += piece.length / size;
        }
    }
    reader_close(&reader);
    free(scratch);
    return ok;
}

bool tensor_fill_strided(struct tensor *tensor, const struct layout *layout, uint64_t first,
                         uint64_t count, const struct target *target, struct error *error)
{
    const struct plan *plan = &tensor->plan;
    const size_t size = plan->dtype->size;
    if (first > plan->count || count > plan->count - first)
        return fail(error, STATUS_INVALID,
                    "%" PRIu64 " elements from position %" PRIu64
                    " do not lie within the tensor's %" PRIu64,
                    count, first, plan->count);
    if (count == 0)
        return true;
    if (layout_is_dense(layout, plan)) {
        struct target part = *target;
        part.memory += first * size;
        return tensor_fill(tensor, first * size, count * size, &part, error);
    }
    if (target->kind == TARGET_HOST)
        return fill_strided_host(tensor, layout, first, count, target->memory, error);
    return fill_strided_gpu(tensor, layout, first, count, target, error);
}
