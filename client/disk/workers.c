#include "client/disk/workers.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/disk/progress.h"

#define WINDOW 2048                     /* files that may be begun but not yet reported */
#define CHUNK_BYTES ((size_t)256 << 10) /* a chunk stays in the CPU's cache until it is used */
#define CLAIM_BYTES ((uint64_t)1 << 20) /* how much of its range a thread reserves at a time */
#define MIN_SPLIT_BYTES (2 * CLAIM_BYTES)

struct slot {
    struct worker_file file;
    unsigned users; /* the threads that are working in the file */
    bool is_indivisible, is_done;
};

struct worker {
    struct workers *workers;
    pthread_t thread;
    unsigned index;
    uint8_t *buffer; /* of two chunks */
    /* The unclaimed rest of its range, which other threads may split. `slot` is NULL if none. */
    struct slot *slot;
    uint64_t next, end;
};

struct workers {
    const struct worker_task *task;
    const struct folder *folder;
    struct engine *engine;
    struct worker *list;
    unsigned count;

    pthread_mutex_t lock; /* guards the rest, the workers' ranges and the slots' own members */
    pthread_cond_t changed;
    uint64_t next_number, end_number;
    struct slot *slots;       /* a ring of WINDOW */
    uint64_t begun, reported; /* counts of slots */
    uint64_t done_bytes, total_bytes;
    bool has_failed;
    struct error *error; /* the first failure */
};

/* Called without the lock. */
static bool pass_chunks(const struct worker *worker, struct file *generated, uint64_t range_start,
                        uint64_t offset, uint64_t end, struct error *error)
{
    const struct worker_task *task = worker->workers->task;
    for (; offset < end; offset += CHUNK_BYTES) {
        const struct chunk chunk = {
            .data = worker->buffer,
            .length = min_u64(end - offset, CHUNK_BYTES),
            .offset = offset,
            .range_start = range_start,
            .scratch = worker->buffer + CHUNK_BYTES,
        };
        if (!file_read_at(generated, offset, chunk.length, chunk.data, error) ||
            !task->take(task->context, &worker->slot->file, &chunk, error))
            return false;
    }
    return true;
}

/* The functions from here to `flush` are called with the lock held, and release it for slow work.
 */

static void note_outcome(struct workers *workers, bool ok, const struct error *error)
{
    if (ok || workers->has_failed)
        return;
    workers->has_failed = true;
    *workers->error = *error;
    pthread_cond_broadcast(&workers->changed);
}

static void mark_done(struct workers *workers, struct slot *slot)
{
    const struct worker_task *task = workers->task;
    slot->is_done = true;
    for (; workers->reported < workers->begun; workers->reported++) {
        struct slot *oldest = &workers->slots[workers->reported % WINDOW];
        struct error error;
        if (!oldest->is_done)
            break;
        if (task->report)
            note_outcome(workers, task->report(task->context, &oldest->file, &error), &error);
    }
    progress_show(workers->done_bytes, workers->total_bytes);
    pthread_cond_broadcast(&workers->changed);
}

static uint64_t bytes_left(const struct worker *worker)
{
    const uint64_t end = worker->slot ? min_u64(worker->end, worker->slot->file.length) : 0;
    return end - min_u64(end, worker->next);
}

/* Passes the bytes from `start` to `end`, or to where another thread takes over. */
static void pass_range(struct worker *worker, struct slot *slot, struct file *generated,
                       uint64_t start, uint64_t end)
{
    struct workers *workers = worker->workers;
    struct error error;
    worker->slot = slot;
    worker->next = start;
    worker->end = end;
    pthread_cond_broadcast(&workers->changed);
    while (!workers->has_failed && bytes_left(worker) > 0) {
        const uint64_t offset = worker->next, length = min_u64(bytes_left(worker), CLAIM_BYTES);
        worker->next += length;
        pthread_mutex_unlock(&workers->lock);
        const bool ok = pass_chunks(worker, generated, start, offset, offset + length, &error);
        pthread_mutex_lock(&workers->lock);
        note_outcome(workers, ok, &error);
        workers->done_bytes += length;
        progress_show(workers->done_bytes, workers->total_bytes);
    }
    if (workers->has_failed)
        slot->file.is_cut_short = true;
    worker->slot = NULL;
}

/* The last thread to leave a file ends it. `generated` may be NULL. */
static void leave_file(struct worker *worker, struct slot *slot, struct file *generated)
{
    struct workers *workers = worker->workers;
    const struct worker_task *task = workers->task;
    struct error error;
    const bool is_last = --slot->users == 0;
    pthread_mutex_unlock(&workers->lock);
    file_close(generated);
    const bool ok =
        !is_last || !task->end || task->end(task->context, worker->index, &slot->file, &error);
    pthread_mutex_lock(&workers->lock);
    note_outcome(workers, ok, &error);
    if (is_last)
        mark_done(workers, slot);
}

static void pass_file(struct worker *worker, struct slot *slot)
{
    struct workers *workers = worker->workers;
    const struct worker_task *task = workers->task;
    struct worker_file *file = &slot->file;
    struct file *generated = NULL;
    struct error error;
    pthread_mutex_unlock(&workers->lock);
    file->length = file->entry.size;
    const bool has_begun = !task->begin || task->begin(task->context, file, &error);
    if (has_begun && file->length > 0)
        generated = folder_open(workers->folder, file->number, workers->engine, &error);
    pthread_mutex_lock(&workers->lock);
    file->is_cut_short = !has_begun || (file->length > 0 && !generated);
    note_outcome(workers, !file->is_cut_short, &error);
    workers->total_bytes -= min_u64(workers->total_bytes, file->entry.size - file->length);
    if (generated)
        pass_range(worker, slot, generated, 0, file->length);
    if (has_begun)
        leave_file(worker, slot, generated);
    else
        mark_done(workers, slot);
}

/* False if no file can be begun now. */
static bool take_next_file(struct worker *worker)
{
    struct workers *workers = worker->workers;
    const struct worker_task *task = workers->task;
    if (workers->next_number == workers->end_number || workers->begun - workers->reported == WINDOW)
        return false;
    struct slot *slot = &workers->slots[workers->begun % WINDOW];
    struct worker_file *file = &slot->file;
    struct error error;
    *slot = (struct slot){.file.number = workers->next_number, .users = 1};
    note_outcome(workers, folder_stat(workers->folder, file->number, &file->entry, &error), &error);
    if (workers->has_failed)
        return true;
    workers->begun++;
    if (task->count_absent)
        file->absent = task->count_absent(task->context, file);
    if (file->absent > 0) {
        workers->next_number += file->absent;
        mark_done(workers, slot);
    } else {
        workers->next_number++;
        pass_file(worker, slot);
    }
    return true;
}

/* False if no range is worth splitting. */
static bool split_longest_range(struct worker *worker)
{
    struct workers *workers = worker->workers;
    struct worker *busiest = NULL;
    uint64_t longest = MIN_SPLIT_BYTES - 1;
    for (struct worker *other = workers->list; other < workers->list + workers->count; other++) {
        const uint64_t left = bytes_left(other);
        if (left > longest && !other->slot->is_indivisible) {
            busiest = other;
            longest = left;
        }
    }
    if (!busiest)
        return false;
    struct slot *slot = busiest->slot;
    const uint64_t cut = busiest->next + longest / 2 / CLAIM_BYTES * CLAIM_BYTES;
    const uint64_t end = busiest->next + longest;
    /* After an error the file is not split, and its first thread meets any real error. */
    struct error ignored;
    struct file *generated =
        folder_open(workers->folder, slot->file.number, workers->engine, &ignored);
    if (!generated || !generated->seekable || !file_prepare(generated, cut, end - cut, &ignored)) {
        file_close(generated);
        slot->is_indivisible = true;
        return true;
    }
    busiest->end = cut;
    slot->users++;
    pass_range(worker, slot, generated, cut, end);
    leave_file(worker, slot, generated);
    return true;
}

static void flush(struct worker *worker)
{
    struct workers *workers = worker->workers;
    const struct worker_task *task = workers->task;
    struct error error;
    pthread_mutex_unlock(&workers->lock);
    const bool ok = !task->flush || task->flush(task->context, worker->index, &error);
    pthread_mutex_lock(&workers->lock);
    note_outcome(workers, ok, &error);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    bool is_flushed = true;
    pthread_mutex_lock(&workers->lock);
    while (!workers->has_failed &&
           (workers->next_number < workers->end_number || workers->reported < workers->begun)) {
        if (take_next_file(worker) || split_longest_range(worker)) {
            is_flushed = false;
        } else if (!is_flushed) {
            flush(worker);
            is_flushed = true;
        } else {
            pthread_cond_wait(&workers->changed, &workers->lock);
        }
    }
    flush(worker);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* The calling thread is the first worker. If some threads cannot start, the others do it all. */
static void run_threads(struct workers *workers, uint8_t *buffers)
{
    struct worker *list = workers->list;
    struct device *cpu = workers->engine->devices[0];
    const size_t look_ahead = cpu->look_ahead;
    cpu->look_ahead = 0; /* the workers keep every core busy without the device's own threads */
    for (unsigned k = 0; k < workers->count; k++)
        list[k] = (struct worker){
            .workers = workers, .index = k, .buffer = buffers + 2 * CHUNK_BYTES * k};
    unsigned started = 1;
    while (started < workers->count &&
           pthread_create(&list[started].thread, NULL, work, &list[started]) == 0)
        started++;
    work(&list[0]);
    while (started > 1)
        pthread_join(list[--started].thread, NULL);
    cpu->look_ahead = look_ahead;
}

bool workers_run(const struct worker_task *task, const struct folder *folder,
                 const struct file_range *files, struct engine *engine, struct error *error)
{
    /* Keep freed memory in the heap, or each small file would cost an mmap and munmap. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    unsigned count = engine->threads;
    if (folder->max_readers > 0 && folder->max_readers < count)
        count = folder->max_readers;
    struct workers workers = {
        .task = task,
        .folder = folder,
        .engine = engine,
        .list = calloc(count, sizeof(struct worker)),
        .count = count,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .next_number = files->first,
        .end_number = files->end,
        .slots = malloc(WINDOW * sizeof(struct slot)),
        .total_bytes = files->bytes,
        .error = error,
    };
    uint8_t *buffers = aligned_alloc(64, 2 * CHUNK_BYTES * count);
    const bool has_memory = workers.list && workers.slots && buffers;
    if (has_memory)
        run_threads(&workers, buffers);
    free(buffers);
    free(workers.slots);
    free(workers.list);
    return has_memory ? !workers.has_failed : fail_memory(error);
}
