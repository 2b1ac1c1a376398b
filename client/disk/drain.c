#include "client/disk/drain.h"

#include <stdalign.h>

bool drain_range(struct file *file, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error)
{
    static alignas(64) uint8_t scratch[384 << 10];
    bool ok = file_prepare(file, offset, length, error);
    struct span span = {0};
    for (const uint64_t end = offset + length; ok && offset < end; offset += span.length)
        ok = file_span_at(file, offset, scratch, min_u64(end - offset, sizeof scratch), &span,
                          error) &&
             consume(context, span.data, span.length, error);
    file_close(file);
    return ok;
}

bool drain(struct file *file, consumer_fn *consume, void *context, struct error *error)
{
    return file && drain_range(file, 0, file->size, consume, context, error);
}
