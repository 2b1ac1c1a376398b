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

enum order {
    ORDER_OF_MEMORY,
    ORDER_OF_PLAN
};

/* A fill or a comparison. */
struct pass {
    struct tensor *tensor;
    const struct layout *layout;
    struct verdict *verdict; /* NULL in a fill */
    struct target target;
    uint64_t done, chunk; /* elements */
};

static uint64_t first_chunk(const struct plan *plan, bool is_only_queued)
{
    if (plan->spec.generator->sequence)
        return FIRST_SEQUENCE_CHUNK_ELEMENTS;
    if (is_only_queued)
        return plan->count;
    return plan_elements_worth(plan, FIRST_CHUNK_BYTES);
}

static bool do_chunk(struct pass *pass, uint64_t count, struct error *error)
{
    if (pass->verdict)
        return tensor_compare(pass->tensor, pass->layout, pass->done, count, &pass->target,
                              &pass->verdict->mismatches, error);
    return tensor_fill_strided(pass->tensor, pass->layout, pass->done, count, &pass->target, error);
}

/* Works until the end, or until it is time to look for signals. */
static bool work_for_a_while(struct pass *pass, struct error *error)
{
    const uint64_t total = pass->tensor->plan.count;
    const uint64_t largest = plan_elements_worth(&pass->tensor->plan, LARGEST_CHUNK_BYTES);
    const double began_s = seconds_now();
    double last_s = began_s;
    while (pass->done < total && last_s - began_s < SIGNAL_INTERVAL_S) {
        const uint64_t count = min_u64(pass->chunk, total - pass->done);
        if (!do_chunk(pass, count, error))
            return false;
        pass->done += count;
        const double ended_s = seconds_now();
        if (ended_s - last_s < QUICK_CHUNK_S && pass->chunk <= largest / CHUNK_GROWTH)
            pass->chunk *= CHUNK_GROWTH;
        last_s = ended_s;
    }
    return true;
}

/* After the last chunk. */
static bool finish(struct pass *pass, bool waits, struct error *error)
{
    struct device *device = pass->tensor->device;
    struct verdict *verdict = pass->verdict;
    if (!verdict)
        return !waits || device->gpu->synchronize(device, pass->target.stream, error);
    return verdict->mismatches.count == 0 ||
           tensor_read_difference(pass->tensor, pass->layout, verdict->mismatches.first,
                                  &pass->target, &verdict->first, error);
}

/* A CPU goes through a transposed array in the order of its memory. */
static bool follow_array(struct pass *pass, const int64_t *strides, struct layout *dense)
{
    struct plan *plan = &pass->tensor->plan;
    if (pass->tensor->device->gpu || layout_is_dense(pass->layout, plan) ||
        !plan_follow_array(plan, strides))
        return false;
    layout_init(dense, plan, &(int64_t){plan->dtype->size});
    pass->layout = dense;
    return true;
}

/* Sets *order to the order that was used: the plan's, if the memory's would be no faster. */
static bool run_pass(const struct plan *plan, const struct layout *layout,
                     const struct destination *destination, const struct queue *queue,
                     struct verdict *verdict, enum order *order)
{
    const bool on_gpu = destination->gpu != HOST_MEMORY;
    struct pass pass = {
        .layout = layout,
        .verdict = verdict,
        .target = {.kind = on_gpu ? TARGET_DEVICE_STREAM : TARGET_HOST,
                   .memory = destination->memory,
                   .stream = queue->stream},
    };
    struct error error;
    bool interrupted = false;

    PyThreadState *thread = PyEval_SaveThread();
    pass.tensor = process_open_tensor(plan, destination->gpu, &error);
    struct layout dense;
    if (pass.tensor) {
        if (*order == ORDER_OF_MEMORY && !follow_array(&pass, destination->strides, &dense))
            *order = ORDER_OF_PLAN;
        pass.chunk = first_chunk(&pass.tensor->plan, on_gpu && !verdict);
    }
    bool ok = pass.tensor && work_for_a_while(&pass, &error);
    while (ok && !interrupted && pass.done < plan->count) {
        PyEval_RestoreThread(thread);
        interrupted = PyErr_CheckSignals() != 0;
        thread = PyEval_SaveThread();
        if (!interrupted)
            ok = work_for_a_while(&pass, &error);
    }
    if (ok && !interrupted)
        ok = finish(&pass, on_gpu && queue->waits, &error);
    tensor_close(pass.tensor);
    PyEval_RestoreThread(thread);

    if (!ok)
        return report_error(&error);
    return !interrupted;
}

bool fill_in_chunks(const struct plan *plan, const struct layout *layout,
                    const struct destination *destination, const struct queue *queue)
{
    enum order order = ORDER_OF_MEMORY;
    return run_pass(plan, layout, destination, queue, NULL, &order);
}

bool compare_in_chunks(const struct plan *plan, const struct destination *destination,
                       const struct queue *queue, struct verdict *verdict)
{
    struct layout layout;
    layout_init(&layout, plan, destination->strides);
    verdict->mismatches = NO_MISMATCHES;
    enum order order = ORDER_OF_MEMORY;
    if (!run_pass(plan, &layout, destination, queue, verdict, &order))
        return false;
    if (verdict->mismatches.count == 0 || order == ORDER_OF_PLAN)
        return true;
    verdict->mismatches = NO_MISMATCHES; /* by rows, another element may be the first */
    order = ORDER_OF_PLAN;
    return run_pass(plan, &layout, destination, queue, verdict, &order);
}
