/* There are threads - 1 workers, because a thread that waits for a task does the work itself: its
 * own task if that has not started, or else another of the same tensor. So one thread needs no
 * hand-over at all, and nobody waits behind another request's tasks. */
#include "kernels/cpu/cpu.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernels/base/default_env.h"
#include "kernels/base/host.h"
#include "kernels/cpu/overlay/overlay.h"

#define SLAB_BYTES ((size_t)512 << 10)
#define MAX_SLABS 64
/* These three are for a cost of 1, and are divided by a plan's cost. */
#define SMALL_BYTES ((size_t)64 << 10) /* a fill this small takes no slot */
#define CHUNK_BYTES ((size_t)2 << 20)  /* what a thread takes of a large fill at a time */
#define MAX_CHUNK_BYTES ((size_t)16 << 20)
#define MAX_HELPERS 63

struct task {
    struct slab slab; /* first, so that a slab leads to its task */
    enum {
        TASK_DONE,
        TASK_QUEUED,
        TASK_RUNNING
    } state;
    /* If set, several tasks divide the slab's fill. This counts the elements handed out. */
    _Atomic uint64_t *taken;
    TAILQ_ENTRY(task) link;
};

struct cpu {
    struct device device; /* first */
    const struct stages *stages;
    struct slots slots;
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    TAILQ_HEAD(, task) queue;
    bool stopping;
    unsigned threads, worker_count;
    bool has_started_workers; /* or tried to */
    size_t slab_count;
    pthread_t *workers;
    uint8_t *buffers;
    struct task tasks[MAX_SLABS];
    struct slab_run runs[MAX_SLABS][MAX_SLAB_RUNS];
};

void walk(const struct stages *stages, const struct plan *plan, uint64_t first, uint64_t count,
          uint8_t *out)
{
    const struct selection all = {.program = &plan->view, .row_major = &plan->row_major_view};
    if (plan->quant.is_used)
        make_quantised(stages, plan, first, count, out);
    else
        make_values(stages, plan, all, first, count, out);
}

static void compute(struct cpu *cpu, const struct slab *slab)
{
    const struct plan *plan = slab->plan;
    const bool is_large =
        slab->count > plan_elements_worth(plan, SMALL_BYTES) || plan->cost > SMALL_BYTES;
    const bool took_slot = is_large && slot_acquire(&cpu->slots);
    const struct host_modes host = default_env_enter();
    if (slab->run_count == 0)
        walk(cpu->stages, plan, slab->first, slab->count, slab->data);
    for (size_t k = 0; k < slab->run_count; k++) {
        const struct slab_run run = slab->runs[k];
        walk(cpu->stages, plan, slab->first + run.start, run.end - run.start,
             slab->data + (size_t)run.start * plan->dtype->size);
    }
    default_env_leave(&host);
    if (took_slot)
        slot_release();
}

/* Tall columns get a larger chunk, so that it holds all that share their groups. */
static uint64_t chunk_elements(const struct plan *plan)
{
    const uint64_t usual = plan_elements_worth(plan, CHUNK_BYTES), grain = plan_grain(plan);
    if (grain > usual && grain <= plan_elements_worth(plan, MAX_CHUNK_BYTES))
        return grain;
    return usual;
}

static void execute(struct cpu *cpu, const struct task *task)
{
    const struct slab *slab = &task->slab;
    if (!task->taken) {
        compute(cpu, slab);
        return;
    }
    const uint64_t chunk = chunk_elements(slab->plan);
    for (uint64_t at; (at = atomic_fetch_add(task->taken, chunk)) < slab->count;)
        compute(cpu, &(struct slab){
                         .plan = slab->plan,
                         .first = slab->first + at,
                         .count = min_u64(chunk, slab->count - at),
                         .data = slab->data + at * slab->plan->dtype->size,
                     });
}

/* Called with the lock held. */
static void run(struct cpu *cpu, struct task *task)
{
    TAILQ_REMOVE(&cpu->queue, task, link);
    task->state = TASK_RUNNING;
    pthread_mutex_unlock(&cpu->lock);
    execute(cpu, task);
    pthread_mutex_lock(&cpu->lock);
    task->state = TASK_DONE;
    pthread_cond_broadcast(&cpu->finished);
}

static void *work(void *argument)
{
    struct cpu *cpu = argument;
    pthread_mutex_lock(&cpu->lock);
    while (!cpu->stopping) {
        if (TAILQ_EMPTY(&cpu->queue))
            pthread_cond_wait(&cpu->queued, &cpu->lock);
        else
            run(cpu, TAILQ_FIRST(&cpu->queue));
    }
    pthread_mutex_unlock(&cpu->lock);
    return NULL;
}

/* Called with the lock held. The workers take no signals: those are the host program's. */
static void start_workers(struct cpu *cpu)
{
    if (cpu->has_started_workers)
        return;
    cpu->has_started_workers = true;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (cpu->worker_count < cpu->threads - 1 &&
           pthread_create(&cpu->workers[cpu->worker_count], NULL, work, cpu) == 0)
        cpu->worker_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool cpu_start_workers(struct device *device, struct error *error)
{
    struct cpu *cpu = (struct cpu *)device;
    pthread_mutex_lock(&cpu->lock);
    start_workers(cpu);
    const bool all_started = cpu->worker_count == cpu->threads - 1;
    pthread_mutex_unlock(&cpu->lock);
    return all_started || fail(error, STATUS_BUSY, "cannot start %u threads", cpu->threads);
}

const struct stages *cpu_stages(const struct device *device)
{
    return ((const struct cpu *)device)->stages;
}

static bool cpu_submit(struct device *device, struct slab *slab, struct error *error)
{
    (void)error;
    struct cpu *cpu = (struct cpu *)device;
    struct task *task = (struct task *)slab;
    pthread_mutex_lock(&cpu->lock);
    start_workers(cpu);
    task->state = TASK_QUEUED;
    TAILQ_INSERT_TAIL(&cpu->queue, task, link);
    pthread_mutex_unlock(&cpu->lock);
    pthread_cond_signal(&cpu->queued);
    return true;
}

static bool cpu_wait(struct device *device, struct slab *slab, struct error *error)
{
    (void)error;
    struct cpu *cpu = (struct cpu *)device;
    job_pause();
    pthread_mutex_lock(&cpu->lock);
    while (((struct task *)slab)->state != TASK_DONE) {
        struct task *next = TAILQ_FIRST(&cpu->queue);
        while (next && next->slab.plan != slab->plan)
            next = TAILQ_NEXT(next, link);
        if (next)
            run(cpu, next);
        else
            pthread_cond_wait(&cpu->finished, &cpu->lock);
    }
    pthread_mutex_unlock(&cpu->lock);
    return true;
}

static void cpu_cancel(struct device *device, struct slab *slab)
{
    struct cpu *cpu = (struct cpu *)device;
    struct task *task = (struct task *)slab;
    job_pause();
    pthread_mutex_lock(&cpu->lock);
    if (task->state == TASK_QUEUED)
        TAILQ_REMOVE(&cpu->queue, task, link);
    while (task->state == TASK_RUNNING)
        pthread_cond_wait(&cpu->finished, &cpu->lock);
    task->state = TASK_DONE;
    pthread_mutex_unlock(&cpu->lock);
}

static bool cpu_fill(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
                     uint8_t *out, struct error *error)
{
    struct cpu *cpu = (struct cpu *)device;
    _Atomic uint64_t taken = 0;
    const struct task fill = {
        .slab = {.plan = plan, .first = first, .count = count, .data = out},
        .taken = &taken,
    };
    struct task helpers[MAX_HELPERS];
    const uint64_t chunks = count / chunk_elements(plan);
    const uint64_t threads = min_u64(min_u64(chunks, cpu->threads), MAX_HELPERS + 1);
    unsigned helping = 0;
    for (; helping + 1 < threads; helping++) {
        helpers[helping] = fill;
        cpu_submit(device, &helpers[helping].slab, error);
    }
    execute(cpu, &fill);
    while (helping > 0)
        cpu_cancel(device, &helpers[--helping].slab);
    return true;
}

/* Leaves every slab free, nothing queued, and no worker. */
static void cpu_reset(struct device *device)
{
    struct cpu *cpu = (struct cpu *)device;
    slots_init(&cpu->slots, cpu->threads);
    pthread_mutex_init(&cpu->lock, NULL);
    pthread_cond_init(&cpu->queued, NULL);
    pthread_cond_init(&cpu->finished, NULL);
    TAILQ_INIT(&cpu->queue);
    cpu->worker_count = 0;
    cpu->has_started_workers = false;
    device_reset_slabs(device);
    for (size_t k = 0; k < cpu->slab_count; k++) {
        cpu->tasks[k] =
            (struct task){.slab = {.data = cpu->buffers + k * SLAB_BYTES, .runs = cpu->runs[k]}};
        device_give_slab(device, &cpu->tasks[k].slab);
    }
}

static void cpu_close(struct device *device)
{
    struct cpu *cpu = (struct cpu *)device;
    pthread_mutex_lock(&cpu->lock);
    cpu->stopping = true;
    pthread_cond_broadcast(&cpu->queued);
    pthread_mutex_unlock(&cpu->lock);
    for (unsigned k = 0; k < cpu->worker_count; k++)
        pthread_join(cpu->workers[k], NULL);
    pthread_cond_destroy(&cpu->finished);
    pthread_cond_destroy(&cpu->queued);
    pthread_mutex_destroy(&cpu->lock);
    free(cpu->buffers);
    free(cpu->workers);
    free(cpu);
}

static const struct backend cpu_backend = {
    .fill = cpu_fill,
    .submit = cpu_submit,
    .wait = cpu_wait,
    .cancel = cpu_cancel,
    .share = memfd_share,
    .unshare = memfd_unshare,
    .after_fork = cpu_reset,
    .close = cpu_close,
};

/* Call only with more than one thread, since workers do the looking ahead. */
static bool allocate_for_workers(struct cpu *cpu)
{
    const size_t slabs = min_u64((size_t)4 * cpu->threads, MAX_SLABS);
    cpu->workers = calloc(cpu->threads - 1, sizeof *cpu->workers);
    cpu->buffers = aligned_alloc(64, slabs * SLAB_BYTES);
    if (!cpu->workers || !cpu->buffers)
        return false;
    cpu->slab_count = slabs;
    cpu->device.slab_bytes = SLAB_BYTES;
    cpu->device.look_ahead = slabs / 2;
    return true;
}

struct device *cpu_open(const struct isa *isa, unsigned threads, struct error *error)
{
    struct cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        fail_memory(error);
        return NULL;
    }
    device_init(&cpu->device, &cpu_backend, DEVICE_CPU, 0);
    snprintf(cpu->device.model, sizeof cpu->device.model, "%s", isa->name);
    cpu->device.shareable_bytes = host_memory_limit() / 4;
    cpu->device.page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    cpu->stages = isa->stages;
    cpu->threads = threads;
    cpu->device.slots = &cpu->slots;
    const bool allocated = threads == 1 || allocate_for_workers(cpu);
    cpu_reset(&cpu->device);
    if (!allocated) {
        device_close(&cpu->device);
        fail_memory(error);
        return NULL;
    }
    return &cpu->device;
}
