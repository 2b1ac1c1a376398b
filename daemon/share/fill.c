/* Each thread takes the next run of tensors: one large tensor, or several small ones. The device
 * divides a large tensor further, so the last one keeps all cores busy too. */
#include "daemon/share/share.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/generator.h"

#define MAX_THREADS 64
#define MAX_GPU_THREADS 4 /* they only plan tensors and wait for kernels */

struct fill {
    struct engine *engine;
    const struct manifest *manifest;
    struct shared *shared;
    struct job job; /* as the caller gave it, never entered */

    pthread_mutex_t lock; /* guards the next two */
    size_t next_tensor;
    uint64_t next_offset;

    atomic_bool has_failed;
    struct error error; /* of the thread that set has_failed */
};

/* Consecutive tensors, and their place in the buffer. */
struct run {
    size_t first, end;
    uint64_t offset, bytes;
};

/* False at the end. */
static bool take_run(struct fill *fill, struct run *run)
{
    const struct manifest *manifest = fill->manifest;
    pthread_mutex_lock(&fill->lock);
    *run = (struct run){
        .first = fill->next_tensor, .end = fill->next_tensor, .offset = fill->next_offset};
    for (; run->end < manifest->count; run->end++) {
        const uint64_t bytes = run->bytes + padded_bytes(&manifest->tensors[run->end]);
        if (bytes > SHARED_WRITE_BYTES && run->end > run->first)
            break;
        run->bytes = bytes;
    }
    fill->next_tensor = run->end;
    fill->next_offset += run->bytes;
    pthread_mutex_unlock(&fill->lock);
    return run->end > run->first;
}

/* Where the bytes depend on the device, they come from the one that serves the files. */
static struct tensor *open_tensor(const struct fill *fill, const struct manifest_tensor *stored,
                                  struct error *error)
{
    struct plan plan;
    if (!job_poll(error) || !manifest_plan(stored, &plan, error))
        return NULL;
    if (plan.spec.generator->depends_on_device)
        return tensor_open(fill->engine, &plan, FOR_STREAMING, error);
    return tensor_open_on(fill->shared->device, &plan, error);
}

/* New GPU memory holds whatever its last owner left, while a new memfd holds zeros. */
static bool fill_in_place(struct shared *shared, uint64_t offset, struct tensor *tensor,
                          struct error *error)
{
    static const uint8_t zeros[TENSOR_ALIGNMENT];
    const uint64_t end = offset + tensor->plan.bytes;
    const struct span padding = {.data = zeros, .length = -end % TENSOR_ALIGNMENT};
    job_pause(); /* the device takes a slot for each chunk */
    if (!shared_fill(shared, offset, tensor, error))
        return false;
    return !shared->device->gpu || padding.length == 0 || shared_write(shared, end, padding, error);
}

/* Small tensors reach a memfd through `batch`, in one write for the run. */
static bool fill_run(struct fill *fill, struct run run, uint8_t *batch, struct error *error)
{
    const bool is_batched = !fill->shared->device->gpu && run.bytes <= SHARED_WRITE_BYTES;
    uint64_t done = 0;
    for (size_t k = run.first; k < run.end; k++) {
        const struct manifest_tensor *stored = &fill->manifest->tensors[k];
        struct tensor *tensor = open_tensor(fill, stored, error);
        bool ok = tensor && manifest_share_scales(tensor, fill->engine, error);
        if (ok && is_batched) {
            memset(batch + done + stored->bytes, 0, padded_bytes(stored) - stored->bytes);
            ok = tensor_read(tensor, 0, stored->bytes, batch + done, error);
        } else if (ok) {
            ok = fill_in_place(fill->shared, run.offset + done, tensor, error);
        }
        tensor_close(tensor);
        if (!ok)
            return error_add_tensor(error, stored->name);
        done += padded_bytes(stored);
    }
    return !is_batched || shared_write(fill->shared, run.offset, (struct span){batch, done}, error);
}

static bool is_wanted(void *context, struct error *error)
{
    const struct fill *fill = context;
    if (fill->has_failed)
        return fail(error, STATUS_BUSY, "the work was stopped");
    return fill->job.is_wanted(fill->job.context, error);
}

static void *work(void *argument)
{
    struct fill *fill = argument;
    struct job job = {.scheduler = fill->job.scheduler, .is_wanted = is_wanted, .context = fill};
    struct error error;
    uint8_t *batch = malloc(SHARED_WRITE_BYTES);
    bool ok = batch != NULL;
    if (!ok)
        fail_memory(&error);
    job_enter(&job);
    for (struct run run; ok && take_run(fill, &run);)
        ok = fill_run(fill, run, batch, &error);
    job_leave();
    job_finish(&job);
    free(batch);
    if (!ok && !atomic_exchange(&fill->has_failed, true))
        fill->error = error;
    return NULL;
}

bool checkpoint_fill(struct engine *engine, const struct manifest *manifest, struct shared *shared,
                     struct job job, struct error *error)
{
    struct fill fill = {
        .engine = engine,
        .manifest = manifest,
        .shared = shared,
        .job = job,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const size_t limit = shared->device->gpu ? MAX_GPU_THREADS : MAX_THREADS;
    const size_t wanted = min_u64(min_u64(engine->threads, limit), manifest->count);
    pthread_t threads[MAX_THREADS];
    size_t count = 0;
    job_pause();
    while (count < wanted && pthread_create(&threads[count], NULL, work, &fill) == 0)
        count++;
    if (count == 0 && wanted > 0)
        return fail(error, STATUS_BUSY, "the server cannot start a thread for the fill");
    while (count > 0)
        pthread_join(threads[--count], NULL);
    if (fill.has_failed)
        *error = fill.error;
    return !fill.has_failed;
}
