#include "client/disk/producer.h"

#include <stdalign.h>

bool drain(struct file *file, uint64_t offset, uint64_t length, consumer_fn *consume,
           void *consumer, struct error *error)
{
    alignas(64) uint8_t scratch[384 << 10];
    bool ok = file_prepare(file, offset, length, error);
    struct span span = {0};
    for (const uint64_t end = offset + length; ok && offset < end; offset += span.length) {
        const size_t wanted = min_u64(end - offset, sizeof scratch);
        ok = file_span_at(file, offset, scratch, wanted, &span, error) &&
             consume(consumer, span.data, span.length, error);
    }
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
