#include "client/python/native/native.h"

#include "client/engine/process.h"
#include "kernels/base/clock.h"
#include "kernels/core/generator.h"
#include "kernels/engine/strided.h"

/* A chunk's size is in bytes of a plain tensor that takes as long to make. The plan's cost is rough
 * and cores differ, so a chunk that was quick makes the next larger. The growth has a limit, since
 * costly elements may follow cheap ones. A sequence starts small: each element may cost a seek. */
#define FIRST_CHUNK_BYTES ((uint64_t)16 << 20)
#define LARGEST_CHUNK_BYTES ((uint64_t)1 << 30)
#define FIRST_SEQUENCE_CHUNK_ELEMENTS ((uint64_t)1 << 10)
#define CHUNK_GROWTH 4
#define QUICK_CHUNK_S 0.02
/* Taking Python's lock back from a busy thread costs 5 ms, so signals are checked this seldom. */
#define SIGNAL_INTERVAL_S 0.05

struct filling {
    struct tensor *tensor;
    const struct layout *layout;
    struct target target;
    uint64_t done, chunk; /* elements */
};

static uint64_t first_chunk(const struct plan *plan, const struct destination *destination)
{
    if (plan->spec.generator->sequence)
        return FIRST_SEQUENCE_CHUNK_ELEMENTS;
    if (destination->gpu != HOST_MEMORY) /* the work is only queued */
        return plan->count;
    return plan_elements_worth(plan, FIRST_CHUNK_BYTES);
}

/* Fills until the end, or until it is time to look for signals. */
static bool fill_for_a_while(struct filling *filling, struct error *error)
{
    const uint64_t total = filling->tensor->plan.count;
    const uint64_t largest = plan_elements_worth(&filling->tensor->plan, LARGEST_CHUNK_BYTES);
    const double began_s = seconds_now();
    double last_s = began_s;
    while (filling->done < total && last_s - began_s < SIGNAL_INTERVAL_S) {
        const uint64_t count = min_u64(filling->chunk, total - filling->done);
        if (!tensor_fill_strided(filling->tensor, filling->layout, filling->done, count,
                                 &filling->target, error))
            return false;
        filling->done += count;
        const double ended_s = seconds_now();
        if (ended_s - last_s < QUICK_CHUNK_S && filling->chunk <= largest / CHUNK_GROWTH)
            filling->chunk *= CHUNK_GROWTH;
        last_s = ended_s;
    }
    return true;
}

bool fill_in_chunks(const struct plan *plan, const struct layout *layout,
                    const struct destination *destination, const struct queue *queue)
{
    const bool on_gpu = destination->gpu != HOST_MEMORY;
    struct filling filling = {
        .layout = layout,
        .target = {.kind = on_gpu ? TARGET_DEVICE_STREAM : TARGET_HOST,
                   .memory = destination->memory,
                   .stream = queue->stream},
        .chunk = first_chunk(plan, destination),
    };
    struct error error;
    bool interrupted = false;

    PyThreadState *thread = PyEval_SaveThread();
    filling.tensor = process_open_tensor(plan, destination->gpu, &error);
    bool ok = filling.tensor && fill_for_a_while(&filling, &error);
    while (ok && !interrupted && filling.done < plan->count) {
        PyEval_RestoreThread(thread);
        interrupted = PyErr_CheckSignals() != 0;
        thread = PyEval_SaveThread();
        if (!interrupted)
            ok = fill_for_a_while(&filling, &error);
    }
    if (ok && !interrupted && on_gpu && queue->waits) {
        struct device *device = filling.tensor->device;
        ok = device->gpu->synchronize(device, queue->stream, &error);
    }
    tensor_close(filling.tensor);
    PyEval_RestoreThread(thread);

    if (!ok)
        return report_error(&error);
    return !interrupted;
}
