#include "client/disk/producer.h"

#include <stdlib.h>

#define SCRATCH_BYTES ((size_t)384 << 10)

bool drain(struct file *file, uint64_t offset, uint64_t length, consumer_fn *consume,
           void *consumer, struct error *error)
{
    uint8_t *scratch = aligned_alloc(64, SCRATCH_BYTES);
    bool ok = scratch ? file_prepare(file, offset, length, error) : fail_memory(error);
    struct span span = {0};
    for (const uint64_t end = offset + length; ok && offset < end; offset += span.length) {
        const size_t wanted = min_u64(end - offset, SCRATCH_BYTES);
        ok = file_span_at(file, offset, scratch, wanted, &span, error) &&
             consume(consumer, span.data, span.length, error);
    }
    free(scratch);
    file_close(file);
    return ok;
}

bool produce(const struct producer *producer, consumer_fn *consume, void *consumer,
             struct error *error)
{
    if (producer->run)
        return producer->run(producer->context, consume, consumer, error);
    struct file *file = folder_open(producer->folder, producer->number, producer->engine, error);
    return file && drain(file, 0, file->size, consume, consumer, error);
}
