#include "client/disk/workers.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

#define WINDOW 2048                     /* files that may be begun but not yet reported */
#define CLAIM_BYTES ((uint64_t)1 << 20) /* of its part, that a thread reserves at a time */
#define MIN_SPLIT_BYTES (2 * CLAIM_BYTES)

struct slot {
    struct crew_file file;
    unsigned parts; /* that threads are working on */
    bool is_indivisible, is_done;
};

struct worker {
    struct crew *crew;
    pthread_t thread;
    unsigned index;
    uint8_t *buffer; /* of two pieces */
    /* Its part, as far as others may still take it. `slot` is NULL if they may not. */
    struct slot *slot;
    uint64_t next, end;
};

struct crew {
    const struct crew_task *task;
    const struct tree *tree;
    struct engine *engine;
    struct worker *workers;

    pthread_mutex_t lock; /* of the rest, of the workers' parts and of the slots' own members */
    pthread_cond_t changed;
    uint64_t next_number;
    uint64_t begun, reported; /* slots */
    uint64_t done_bytes, total_bytes;
    struct progress progress;
    bool has_failed;
    struct error error;
    struct slot slots[WINDOW];
};

/* The functions from here to `rest` are called with the lock held, unless they say otherwise. */

static void note_failure(struct crew *crew, const struct error *error)
{
    if (!crew->has_failed)
        crew->error = *error;
    crew->has_failed = true;
    pthread_cond_broadcast(&crew->changed);
}

static void mark_done(struct crew *crew, struct slot *slot)
{
    const struct crew_task *task = crew->task;
    slot->is_done = true;
    for (; crew->reported < crew->begun; crew->reported++) {
        struct slot *oldest = &crew->slots[crew->reported % WINDOW];
        struct error error;
        if (!oldest->is_done)
            break;
        if (task->report && !task->report(task->context, &oldest->file, &crew->progress, &error))
            note_failure(crew, &error);
    }
    progress_show(&crew->progress, crew->done_bytes, crew->total_bytes);
    pthread_cond_broadcast(&crew->changed);
}

/* Called without the lock. */
static bool pass_bytes(const struct worker *worker, struct crew_file *file, struct file *generated,
                       uint64_t part, uint64_t offset, uint64_t end, struct error *error)
{
    const struct crew_task *task = worker->crew->task;
    for (; offset < end; offset += CREW_PIECE_BYTES) {
        const struct crew_piece piece = {
            .bytes = {worker->buffer, min_u64(end - offset, CREW_PIECE_BYTES)},
            .offset = offset,
            .part = part,
            .spare = worker->buffer + CREW_PIECE_BYTES,
        };
        if (!file_read_at(generated, offset, piece.bytes.length, worker->buffer, error) ||
            !task->take(task->context, file, &piece, error))
            return false;
    }
    return true;
}

/* Passes the file's bytes from `part` to `end`, or to where another thread takes over. */
static void pass_part(struct worker *worker, struct slot *slot, struct file *generated,
                      uint64_t part, uint64_t end)
{
    struct crew *crew = worker->crew;
    struct error error;
    worker->slot = slot;
    worker->next = part;
    worker->end = end;
    pthread_cond_broadcast(&crew->changed);
    while (!crew->has_failed && worker->next < worker->end) {
        const uint64_t length = min_u64(worker->end - worker->next, CLAIM_BYTES);
        const uint64_t claimed = worker->next + length;
        worker->next = claimed;
        pthread_mutex_unlock(&crew->lock);
        const bool ok =
            pass_bytes(worker, &slot->file, generated, part, claimed - length, claimed, &error);
        pthread_mutex_lock(&crew->lock);
        if (!ok)
            note_failure(crew, &error);
        crew->done_bytes += length;
        progress_show(&crew->progress, crew->done_bytes, crew->total_bytes);
    }
    if (crew->has_failed)
        slot->file.is_cut_short = true;
    worker->slot = NULL;
}

/* The last to leave a file ends it. `generated` may be NULL. */
static void leave_file(struct worker *worker, struct slot *slot, struct file *generated)
{
    struct crew *crew = worker->crew;
    struct error error;
    const bool is_last = --slot->parts == 0;
    pthread_mutex_unlock(&crew->lock);
    file_close(generated);
    const bool ok =
        !is_last || crew->task->end(crew->task->context, worker->index, &slot->file, &error);
    pthread_mutex_lock(&crew->lock);
    if (!ok)
        note_failure(crew, &error);
    if (is_last)
        mark_done(crew, slot);
}

static void do_file(struct worker *worker, struct slot *slot)
{
    struct crew *crew = worker->crew;
    struct crew_file *file = &slot->file;
    struct file *generated = NULL;
    struct error error;
    pthread_mutex_unlock(&crew->lock);
    const bool has_begun = crew->task->begin(crew->task->context, file, &error);
    if (has_begun && file->length > 0)
        generated = folder_open(crew->tree->folder, file->number, crew->engine, &error);
    pthread_mutex_lock(&crew->lock);
    if (!has_begun) {
        note_failure(crew, &error);
        file->is_cut_short = true;
        mark_done(crew, slot);
        return;
    }
    crew->total_bytes -= min_u64(crew->total_bytes, file->stat.size - file->length);
    if (generated) {
        pass_part(worker, slot, generated, 0, file->length);
    } else if (file->length > 0) {
        note_failure(crew, &error);
        file->is_cut_short = true;
    }
    leave_file(worker, slot, generated);
}

static bool take_next_file(struct worker *worker)
{
    struct crew *crew = worker->crew;
    const struct crew_task *task = crew->task;
    if (crew->next_number == crew->tree->share.end || crew->begun - crew->reported == WINDOW)
        return false;
    struct slot *slot = &crew->slots[crew->begun % WINDOW];
    struct crew_file *file = &slot->file;
    struct error error;
    *slot = (struct slot){.file.number = crew->next_number, .parts = 1};
    if (!folder_stat(crew->tree->folder, file->number, &file->stat, &error)) {
        note_failure(crew, &error);
        return true;
    }
    crew->begun++;
    if (task->count_absent)
        file->absent = task->count_absent(task->context, file);
    if (file->absent > 0) {
        crew->next_number += file->absent;
        mark_done(crew, slot);
    } else {
        crew->next_number++;
        do_file(worker, slot);
    }
    return true;
}

static struct worker *find_busiest(struct crew *crew)
{
    struct worker *busiest = NULL;
    uint64_t most = MIN_SPLIT_BYTES - 1;
    for (unsigned k = 0; k < crew->engine->threads; k++) {
        struct worker *other = &crew->workers[k];
        if (other->slot && !other->slot->is_indivisible && other->end - other->next > most) {
            busiest = other;
            most = other->end - other->next;
        }
    }
    return busiest;
}

static bool take_half_of_a_part(struct worker *worker)
{
    struct crew *crew = worker->crew;
    struct worker *other = find_busiest(crew);
    if (!other)
        return false;
    struct slot *slot = other->slot;
    const uint64_t end = other->end;
    const uint64_t cut = other->next + (end - other->next) / 2 / CLAIM_BYTES * CLAIM_BYTES;
    /* A failure here only means that the file is not split. Its first thread reports real ones. */
    struct error ignored;
    struct file *generated =
        folder_open(crew->tree->folder, slot->file.number, crew->engine, &ignored);
    if (!generated || !generated->seekable || !file_prepare(generated, cut, end - cut, &ignored)) {
        file_close(generated);
        slot->is_indivisible = true;
        return true;
    }
    other->end = cut;
    slot->parts++;
    pass_part(worker, slot, generated, cut, end);
    leave_file(worker, slot, generated);
    return true;
}

static void rest(struct worker *worker)
{
    struct crew *crew = worker->crew;
    const struct crew_task *task = crew->task;
    struct error error;
    pthread_mutex_unlock(&crew->lock);
    const bool ok = !task->rest || task->rest(task->context, worker->index, &error);
    pthread_mutex_lock(&crew->lock);
    if (!ok)
        note_failure(crew, &error);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct crew *crew = worker->crew;
    bool has_rested = true;
    pthread_mutex_lock(&crew->lock);
    while (!crew->has_failed &&
           (crew->next_number < crew->tree->share.end || crew->reported < crew->begun)) {
        if (take_next_file(worker) || take_half_of_a_part(worker)) {
            has_rested = false;
        } else if (!has_rested) {
            rest(worker);
            has_rested = true;
        } else {
            pthread_cond_wait(&crew->changed, &crew->lock);
        }
    }
    rest(worker);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* The calling thread is the first worker. If some of the others cannot start, fewer do it all. */
static void run_workers(struct crew *crew, uint8_t *buffers)
{
    const unsigned max_readers = crew->tree->folder->max_readers;
    unsigned count = crew->engine->threads;
    if (max_readers > 0 && max_readers < count)
        count = max_readers;
    for (unsigned k = 0; k < count; k++)
        crew->workers[k] =
            (struct worker){.crew = crew, .index = k, .buffer = buffers + 2 * CREW_PIECE_BYTES * k};
    unsigned started = 1;
    while (started < count &&
           pthread_create(&crew->workers[started].thread, NULL, work, &crew->workers[started]) == 0)
        started++;
    work(&crew->workers[0]);
    while (started > 1)
        pthread_join(crew->workers[--started].thread, NULL);
}

bool crew_run(const struct crew_task *task, const struct tree *tree, struct engine *engine,
              struct error *error)
{
    /* The crew keeps every core busy, so the CPU's own threads would only be in its way. */
    engine->devices[0]->look_ahead = 0;
    /* Keep freed memory in the heap, or each small file would cost an mmap and munmap. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    struct crew *crew = calloc(1, sizeof *crew);
    struct worker *workers = calloc(engine->threads, sizeof *workers);
    uint8_t *buffers = aligned_alloc(64, 2 * CREW_PIECE_BYTES * engine->threads);
    bool ok = crew && workers && buffers;
    if (ok) {
        crew->task = task;
        crew->tree = tree;
        crew->engine = engine;
        crew->workers = workers;
        crew->next_number = tree->share.first;
        crew->total_bytes = tree->share.bytes;
        crew->progress = progress_start(true);
        pthread_mutex_init(&crew->lock, NULL);
        pthread_cond_init(&crew->changed, NULL);
        run_workers(crew, buffers);
        pthread_cond_destroy(&crew->changed);
        pthread_mutex_destroy(&crew->lock);
        progress_erase(&crew->progress);
        ok = !crew->has_failed;
        *error = crew->error;
    } else {
        fail_memory(error);
    }
    free(buffers);
    free(workers);
    free(crew);
    return ok;
}
