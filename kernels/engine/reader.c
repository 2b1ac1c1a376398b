#include "kernels/engine/reader.h"

#include <stdlib.h>

#define READ_BYTES ((uint64_t)2 << 20) /* the most work in one read, at cost 1 */
#define RUN_ALIGNMENT ((uint64_t)512)  /* bytes */

void reader_open(struct reader *reader, struct tensor *tensor, uint64_t offset, uint64_t length)
{
    struct device *gpu = NULL;
    if (tensor->engine && !tensor->device->gpu && tensor_has_random_access(tensor))
        gpu = engine_gpu_for_read(tensor->engine, &tensor->plan, length);
    *reader = (struct reader){
        .tensor = tensor,
        .device = gpu ? gpu : tensor->device,
        .position = offset,
        .end = offset + length,
    };
}

static size_t element_bytes(const struct reader *reader)
{
    return reader->tensor->plan.dtype->size;
}

static uint64_t elements_per_slab(const struct reader *reader)
{
    return plan_elements_worth(&reader->tensor->plan, reader->device->slab_bytes);
}

static uint64_t slab_end(const struct slab *slab)
{
    return slab->first + slab->count;
}

static void drop_oldest(struct reader *reader)
{
    if (!reader->oldest_ready)
        reader->device->backend->cancel(reader->device, reader->slabs[0]);
    device_give_slab(reader->device, reader->slabs[0]);
    reader->oldest_ready = false;
    reader->slab_count--;
    for (size_t k = 0; k < reader->slab_count; k++)
        reader->slabs[k] = reader->slabs[k + 1];
}

static bool is_worth_looking_ahead(const struct reader *reader)
{
    if (!tensor_has_random_access(reader->tensor) || reader->device->inherited)
        return false;
    const uint64_t left = reader->end - reader->position;
    return reader->slab_count > 0 || left > elements_per_slab(reader) * element_bytes(reader);
}

/* Lists the used part of each row in a slab. Runs are whole tiles, and short gaps are filled. */
static void list_runs(const struct reader *reader, struct slab *slab)
{
    const struct ragged_rows *rows = reader->rows;
    slab->run_count = 0;
    if (!rows || !slab->runs || rows->pitch < 2 * RUN_ALIGNMENT)
        return;
    const size_t size = element_bytes(reader);
    const uint64_t first = slab->first * size, end = slab_end(slab) * size;
    struct slab_run *last = NULL;
    for (uint64_t row = first / rows->pitch; row * rows->pitch < end; row++) {
        const uint64_t row_start = row * rows->pitch;
        const uint64_t used_end = row_start + rows->used_bytes(rows->context, row);
        const uint64_t from = row_start / RUN_ALIGNMENT * RUN_ALIGNMENT;
        const uint64_t to = min_u64(divide_up(used_end, RUN_ALIGNMENT) * RUN_ALIGNMENT, end);
        const uint32_t start = from > first ? (uint32_t)((from - first) / size) : 0;
        if (!last || (start > last->end && slab->run_count < MAX_SLAB_RUNS)) {
            last = &slab->runs[slab->run_count++];
            last->start = start;
        }
        last->end = to > first ? (uint32_t)((to - first) / size) : 0;
    }
}

/* Slabs end on multiples of their size, so that all but the first start on a whole group or
 * grain. */
static bool look_ahead(struct reader *reader, struct error *error)
{
    struct device *device = reader->device;
    const size_t size = element_bytes(reader), per_slab = elements_per_slab(reader);
    const uint64_t end = (reader->end + size - 1) / size;
    uint64_t first = reader->position / size;
    if (reader->slab_count > 0)
        first = slab_end(reader->slabs[reader->slab_count - 1]);
    while (first < end && reader->slab_count < min_u64(device->look_ahead, MAX_LOOK_AHEAD)) {
        struct slab *slab = device_spare_slab(device);
        if (!slab)
            break;
        slab->plan = &reader->tensor->plan;
        slab->first = first;
        slab->count = min_u64(end - first, per_slab - first % per_slab);
        list_runs(reader, slab);
        if (!device->backend->submit(device, slab, error)) {
            device_give_slab(device, slab);
            return false;
        }
        reader->slabs[reader->slab_count++] = slab;
        first = slab_end(slab);
    }
    return true;
}

/* Keeps the device busy, and waits for the oldest slab if there is one. */
static bool advance_slabs(struct reader *reader, struct error *error)
{
    while (reader->slab_count > 0 &&
           reader->position >= slab_end(reader->slabs[0]) * element_bytes(reader))
        drop_oldest(reader);
    if (is_worth_looking_ahead(reader) && !look_ahead(reader, error))
        return false;
    if (reader->slab_count == 0 || reader->oldest_ready)
        return true;
    reader->oldest_ready = reader->device->backend->wait(reader->device, reader->slabs[0], error);
    return reader->oldest_ready;
}

static struct span span_in_slab(const struct reader *reader, size_t wanted)
{
    const struct slab *slab = reader->slabs[0];
    const size_t size = element_bytes(reader);
    return (struct span){
        .data = slab->data + (reader->position - slab->first * size),
        .length = min_u64(wanted, slab_end(slab) * size - reader->position),
    };
}

/* Not inlined, so that a read on the CPU has no copy of the plan on its stack. */
static __attribute__((noinline)) bool read_on_gpu(const struct reader *reader, uint8_t *out,
                                                  size_t length, struct error *error)
{
    struct tensor on_gpu = {.plan = reader->tensor->plan, .device = reader->device};
    return tensor_read(&on_gpu, reader->position, length, out, error);
}

static bool fill_scratch(struct reader *reader, uint8_t *scratch, size_t wanted, struct span *span,
                         struct error *error)
{
    const struct plan *plan = &reader->tensor->plan;
    if (plan->cost > 1)
        wanted = min_u64(wanted, plan_elements_worth(plan, READ_BYTES) * element_bytes(reader));
    const size_t cut = (reader->position + wanted) % element_bytes(reader);
    if (cut < wanted) /* end with an element, or the next read would make it again */
        wanted -= cut;
    *span = (struct span){.data = scratch, .length = wanted};
    if (reader->device == reader->tensor->device)
        return tensor_read(reader->tensor, reader->position, wanted, scratch, error);
    return read_on_gpu(reader, scratch, wanted, error);
}

static bool next_from_device(struct reader *reader, uint8_t *scratch, size_t wanted,
                             struct span *span, struct error *error)
{
    reader->device->fills_begun++;
    const bool ok = advance_slabs(reader, error);
    const bool in_slab = ok && reader->slab_count > 0;
    if (in_slab)
        *span = span_in_slab(reader, wanted);
    if (!device_fill_ended(reader->device, in_slab ? span->length : 0, ok))
        return false;
    if (!in_slab && !fill_scratch(reader, scratch, wanted, span, error))
        return false;
    reader->position += span->length;
    return true;
}

bool reader_next(struct reader *reader, uint8_t *scratch, size_t capacity, struct span *span,
                 struct error *error)
{
    const size_t wanted = min_u64(capacity, reader->end - reader->position);
    *span = (struct span){.data = scratch};
    if (wanted == 0)
        return true;
    if (next_from_device(reader, scratch, wanted, span, error))
        return true;
    if (reader->device == reader->tensor->device)
        return false;
    log_message(&reader->device->log, "%s; going on with the CPU", error->detail);
    reader_close(reader);
    reader->device = reader->tensor->device;
    return next_from_device(reader, scratch, wanted, span, error);
}

void reader_skip(struct reader *reader, uint64_t position)
{
    reader->position = min_u64(position, reader->end);
}

void reader_close(struct reader *reader)
{
    while (reader->slab_count > 0)
        drop_oldest(reader);
}

bool tensor_stream(struct tensor *tensor, uint64_t offset, uint64_t length, size_t capacity,
                   span_sink *sink, void *context, struct error *error)
{
    if (length == 0)
        return true;
    capacity = min_u64(capacity, length);
    uint8_t *scratch = malloc(capacity);
    if (!scratch)
        return fail_memory(error);
    struct reader reader;
    reader_open(&reader, tensor, offset, length);
    bool ok = true;
    for (struct span span; ok && reader.position < reader.end;)
        ok = reader_next(&reader, scratch, capacity, &span, error) &&
             sink(context, reader.position - span.length, span, error);
    reader_close(&reader);
    free(scratch);
    return ok;
}
