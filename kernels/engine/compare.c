#include "kernels/engine/compare.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/scatter.h"
#include "kernels/engine/reader.h"
#include "kernels/engine/strided.h"

static inline uint64_t count_unequal(const uint8_t *a, const uint8_t *b, size_t bytes, size_t size)
{
    uint64_t count = 0;
    for (size_t at = 0; at < bytes; at += size)
        count += memcmp(a + at, b + at, size) != 0;
    return count;
}

/* With a constant size, the loop has no call. */
static uint64_t count_wrong(const uint8_t *actual, struct span expected, size_t size)
{
    if (size == 1)
        return count_unequal(actual, expected.data, expected.length, 1);
    if (size == 2)
        return count_unequal(actual, expected.data, expected.length, 2);
    if (size == 4)
        return count_unequal(actual, expected.data, expected.length, 4);
    return count_unequal(actual, expected.data, expected.length, size);
}

struct host_comparison {
    const struct strided_fill *job;
    uint8_t *gathered; /* room for a span; NULL if the array is dense */
};

static bool compare_span(void *context, uint64_t offset, struct span span, struct error *error)
{
    (void)error;
    const struct host_comparison *comparison = context;
    const struct strided_fill *job = comparison->job;
    const size_t size = job->plan->dtype->size;
    const uint8_t *actual = comparison->gathered;
    if (actual)
        gather_strided(job->layout, size, offset / size, span.length / size, job->target->memory,
                       comparison->gathered);
    else
        actual = job->target->memory + offset;
    if (memcmp(actual, span.data, span.length) == 0)
        return true;
    size_t same = 0;
    while (actual[same] == span.data[same])
        same++;
    job->mismatches->first = min_u64(job->mismatches->first, (offset + same) / size);
    job->mismatches->count += count_wrong(actual, span, size);
    return true;
}

static bool compare_on_host(struct tensor *tensor, const struct strided_fill *job,
                            struct error *error)
{
    const size_t size = job->plan->dtype->size;
    struct host_comparison comparison = {.job = job};
    if (!layout_is_dense(job->layout, job->plan)) {
        comparison.gathered = malloc(min_u64(STRIDED_SPAN_BYTES, job->count * size));
        if (!comparison.gathered)
            return fail_memory(error);
    }
    const bool ok = tensor_stream(tensor, job->first * size, job->count * size, STRIDED_SPAN_BYTES,
                                  compare_span, &comparison, error);
    free(comparison.gathered);
    return ok;
}

/* The kernels count at the end of the scratch memory. The right elements pass through the rest. */
static bool compare_through_scratch(struct tensor *tensor, const struct strided_fill *job,
                                    struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = job->plan->dtype->size;
    const size_t room = device->scratch_bytes - sizeof *job->mismatches;
    uint8_t *on_host = (uint8_t *)job->mismatches, *on_gpu = device->scratch + room;
    struct target dense = *job->target;
    dense.memory = device->scratch;
    struct strided_fill chunk = *job;
    chunk.from = device->scratch;
    chunk.mismatches = (struct mismatches *)on_gpu;

    bool ok = device->gpu->upload(device, on_gpu, on_host, sizeof *job->mismatches, error);
    for (uint64_t left = job->count; ok && left > 0; left -= chunk.count) {
        chunk.count = min_u64(left, room / size);
        ok = tensor_fill(tensor, chunk.first * size, chunk.count * size, &dense, error) &&
             device->gpu->launch_strided(device, &chunk, error);
        chunk.first += chunk.count;
    }
    /* Even after a failure, nothing that uses the scratch memory may be left on the stream. */
    struct error ignored;
    return device->gpu->synchronize(device, dense.stream, ok ? error : &ignored) && ok &&
           device->gpu->download(device, on_host, on_gpu, sizeof *job->mismatches, error);
}

static bool compare_on_gpu(struct tensor *tensor, const struct strided_fill *job,
                           struct error *error)
{
    struct device *device = tensor->device;
    /* Other threads should not wait for the lock while this one waits for the caller's work. */
    if (!tensor_check_array(tensor, job, error) ||
        !device->gpu->synchronize(device, job->target->stream, error))
        return false;
    pthread_mutex_lock(&device->scratch_lock);
    const bool ok = compare_through_scratch(tensor, job, error);
    pthread_mutex_unlock(&device->scratch_lock);
    return ok;
}

bool tensor_compare(struct tensor *tensor, const struct layout *layout, uint64_t first,
                    uint64_t count, const struct target *target, struct mismatches *found,
                    struct error *error)
{
    const struct strided_fill job = {
        .plan = &tensor->plan,
        .layout = layout,
        .target = target,
        .first = first,
        .count = count,
        .mismatches = found,
    };
    if (count == 0)
        return true;
    if (target->kind == TARGET_HOST)
        return compare_on_host(tensor, &job, error);
    return compare_on_gpu(tensor, &job, error);
}

bool tensor_read_difference(struct tensor *tensor, const struct layout *layout, uint64_t position,
                            const struct target *target, struct difference *difference,
                            struct error *error)
{
    struct device *device = tensor->device;
    const size_t size = tensor->plan.dtype->size;
    const uint8_t *element = target->memory + layout_place(layout, position);
    if (target->kind == TARGET_HOST)
        memcpy(difference->actual, element, size);
    else if (!device->gpu->download(device, difference->actual, element, size, error))
        return false;
    return tensor_read(tensor, position * size, size, difference->expected, error);
}
