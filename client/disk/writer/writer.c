#include "client/disk/writer/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <unistd.h>

#include "client/disk/progress.h"
#include "client/disk/workers.h"
#include "client/disk/writer/old_files.h"
#include "client/disk/writer/signals.h"
#include "kernels/base/io.h"
#include "proto/program/log.h"

#define MAX_BATCH_FILES 128
#define MANY_FILES 16
#define BATCH_BYTES ((uint64_t)8 << 20)

struct finished_file {
    uint64_t number;
    struct file_path path;
    int fd;
};

/* One thread's files that wait for their names, all in one directory. They are synced together. */
struct batch {
    size_t count;
    uint64_t bytes;
    struct finished_file files[MAX_BATCH_FILES];
};

struct writer {
    const struct write_job *job;
    const struct tree *tree;
    struct records records;
    struct old_files old;
    uint64_t salt; /* so that two runs never have the same temporary file */
    size_t batch_files;
    struct batch *batches;

    pthread_mutex_t lock; /* guards the two steps that one thread takes for all: */
    bool is_recorded, is_cleared;
    atomic_bool has_failed; /* in some thread's file */
};

static struct path temporary_of(const struct writer *writer, uint64_t number, const char *path)
{
    return temporary_name(path, writer->salt + number);
}

static void discard(const struct writer *writer, uint64_t number, const char *path)
{
    unlinkat(writer->tree->fd, temporary_of(writer, number, path).text, 0);
}

/* Temporary files */

static int create(const struct write_job *job, const char *path, mode_t mode)
{
    const int directory = job->tree.fd;
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    const int fd = openat(directory, path, flags, mode);
    if (fd >= 0 || errno != ENOENT || !make_folders_of(directory, path, job->recipe))
        return fd;
    return openat(directory, path, flags, mode);
}

static void keep_owner(const struct writer *writer, const struct worker_file *file,
                       const struct old_range *old)
{
    if (fchown(file->disk.fd, old->owner, old->group) == 0)
        return;
    const bool keeps_group = fchown(file->disk.fd, (uid_t)-1, old->group) == 0;
    log_message(&warning_log, "%s cannot keep its %s, and gets yours",
                tree_path(writer->tree, file->entry.path.text).text,
                keeps_group || old->owner != geteuid() ? "owner" : "group");
}

static bool begin_file(void *context, struct worker_file *file, struct error *error)
{
    const struct writer *writer = context;
    const struct old_range *old = old_files_at(&writer->old, file->number);
    const char *path = file->entry.path.text;
    file->disk.fd = -1;
    if (!check_signals(error))
        return false;
    if (old && old->fate == FATE_KEEP) {
        file->length = 0;
        return true;
    }
    const bool keeps_mode = old && S_ISREG(old->mode);
    const mode_t mode = (keeps_mode ? old->mode : 0666) & widest_mode(writer->job->recipe, path);
    file->disk.fd = create(writer->job, temporary_of(writer, file->number, path).text, mode);
    if (file->disk.fd < 0)
        return tree_fail_write(writer->tree, path, error);
    if (keeps_mode) {
        keep_owner(writer, file, old);
        fchmod(file->disk.fd, mode); /* this only restores what the umask took */
    }
    return true;
}

/* `range_start` is where this thread began to write the file. */
static bool write_at(const struct writer *writer, const struct worker_file *file, struct span bytes,
                     uint64_t offset, uint64_t range_start, struct error *error)
{
    if (!write_fully(file->disk.fd, bytes.data, bytes.length, (off_t)offset))
        return tree_fail_write(writer->tree, file->entry.path.text, error);
    const uint64_t end = offset + bytes.length;
    const uint64_t past_batch = (end - range_start) % BATCH_BYTES;
    /* This only gives fsync a head start. fsync reports the errors. */
    if (past_batch < bytes.length && end - range_start >= BATCH_BYTES)
        sync_file_range(file->disk.fd, (off_t)(end - past_batch - BATCH_BYTES), (off_t)BATCH_BYTES,
                        SYNC_FILE_RANGE_WRITE);
    return check_signals(error);
}

static bool write_chunk(void *context, struct worker_file *file, const struct chunk *chunk,
                        struct error *error)
{
    const struct span bytes = {chunk->data, chunk->length};
    return write_at(context, file, bytes, chunk->offset, chunk->range_start, error);
}

/* Final names */

static bool record_once(struct writer *writer, int fd, struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    if (!writer->is_recorded)
        writer->is_recorded = records_add(&writer->records, fd, writer->salt, error);
    const bool ok = writer->is_recorded;
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

/* The old files are gone before the first new one has its name, so a run that is cut leaves no
 * mixture. A run that has already failed leaves them. */
static bool clear_once(struct writer *writer, struct error *error)
{
    pthread_mutex_lock(&writer->lock);
    if (writer->has_failed && writer->old.has_removals)
        fail(error, STATUS_INTERNAL, "interrupted");
    else if (!writer->is_cleared)
        writer->is_cleared = old_files_remove(&writer->old, writer->salt, error);
    const bool ok = writer->is_cleared;
    pthread_mutex_unlock(&writer->lock);
    return ok;
}

/* An fsync flushes the disk's cache for one file, and syncfs for all. But syncfs also waits for
 * other programs' data, and fails for their errors. */
static bool sync_batch(struct writer *writer, const struct batch *batch, struct error *error)
{
    if (!record_once(writer, batch->files[0].fd, error))
        return false;
    for (size_t k = 0; k < batch->count; k++)
        records_set_mtime(&writer->records, batch->files[k].fd);
    if (batch->count >= MANY_FILES && syncfs(batch->files[0].fd) == 0)
        return true;
    for (size_t k = 0; k < batch->count; k++)
        if (fsync(batch->files[k].fd) != 0)
            return tree_fail_write(writer->tree, batch->files[k].path.text, error);
    return true;
}

static bool give_name(const struct writer *writer, uint64_t number, const char *path,
                      struct error *error)
{
    const int directory = writer->tree->fd;
    if (renameat(directory, temporary_of(writer, number, path).text, directory, path) == 0)
        return true;
    if (errno != ENOENT)
        return tree_fail_write(writer->tree, path, error);
    return fail(error, STATUS_INTERNAL,
                "cannot write %.400s: its temporary file was removed; is another run writing the "
                "same files?",
                tree_path(writer->tree, path).text);
}

static bool commit_batch(void *context, unsigned thread, struct error *error)
{
    struct writer *writer = context;
    struct batch *batch = &writer->batches[thread];
    if (batch->count == 0)
        return true;
    const bool names_now = writer->job->scope != SCOPE_CHECKPOINT;
    bool ok = sync_batch(writer, batch, error) && (!names_now || clear_once(writer, error));
    for (size_t k = 0; k < batch->count; k++) {
        const struct finished_file *file = &batch->files[k];
        if (close(file->fd) != 0 && ok)
            ok = tree_fail_write(writer->tree, file->path.text, error);
        if (ok && names_now)
            ok = give_name(writer, file->number, file->path.text, error);
        if (!ok)
            discard(writer, file->number, file->path.text);
    }
    batch->count = 0;
    batch->bytes = 0;
    if (!ok || !names_now)
        return ok;
    return sync_folder_of(tree_path(writer->tree, batch->files[0].path.text).text, error);
}

static bool are_neighbours(const char *one, const char *other)
{
    const ptrdiff_t length = basename(one) - one;
    return basename(other) - other == length && memcmp(one, other, (size_t)length) == 0;
}

static bool end_file(void *context, unsigned thread, struct worker_file *file, struct error *error)
{
    struct writer *writer = context;
    struct batch *batch = &writer->batches[thread];
    if (file->disk.fd < 0)
        return true;
    if (file->is_cut_short)
        writer->has_failed = true;
    const bool has_moved =
        batch->count > 0 && !are_neighbours(batch->files[0].path.text, file->entry.path.text);
    const bool ok = !has_moved || commit_batch(context, thread, error);
    if (!ok || file->is_cut_short) {
        close(file->disk.fd);
        discard(writer, file->number, file->entry.path.text);
        return ok;
    }
    batch->files[batch->count++] = (struct finished_file){
        .number = file->number, .path = file->entry.path, .fd = file->disk.fd};
    batch->bytes += file->entry.size;
    if (batch->count < writer->batch_files && batch->bytes < BATCH_BYTES)
        return true;
    return commit_batch(context, thread, error);
}

/* Names all of a checkpoint's files if `ok`, and else discards them. The index is the last, and is
 * named once the shards' names are on the disk. */
static bool commit_checkpoint(struct writer *writer, bool ok, struct error *error)
{
    const struct folder *folder = writer->tree->folder;
    const struct path inside = tree_path(writer->tree, "");
    ok = ok && clear_once(writer, error);
    for (uint64_t number = 0; number < folder->file_count; number++) {
        const struct old_range *old = old_files_at(&writer->old, number);
        const struct file_path path = folder_path(folder, number);
        if (old && old->fate == FATE_KEEP)
            continue;
        if (ok && number + 1 == folder->file_count)
            ok = sync_folder_of(inside.text, error);
        ok = ok && give_name(writer, number, path.text, error);
        if (!ok)
            discard(writer, number, path.text);
    }
    return ok && sync_folder_of(inside.text, error);
}

/* The two ways to make the bytes */

/* A folder's old files stay until the first new file is complete, unless the threads need their
 * space before that. */
static bool clear_if_short_of_space(struct writer *writer, struct error *error)
{
    const struct write_job *job = writer->job;
    const struct file_range *files = &job->tree.files;
    const double threads = job->engine->threads;
    const struct space in_flight = {
        .bytes = fmin((double)files->bytes, threads * (double)(files->largest_file + BATCH_BYTES)),
        .files = fmin((double)(files->end - files->first), threads * MAX_BATCH_FILES),
    };
    struct error ignored;
    if (job->scope != SCOPE_FOLDER || check_free_space(job->tree.name, "", in_flight, &ignored))
        return true;
    return clear_once(writer, error);
}

static bool write_by_workers(struct writer *writer, struct error *error)
{
    const struct worker_task task = {
        .context = writer,
        .begin = begin_file,
        .take = write_chunk,
        .end = end_file,
        .flush = commit_batch,
    };
    signals_hold();
    if (!clear_if_short_of_space(writer, error))
        return false;
    progress_start();
    const bool ok =
        workers_run(&task, writer->tree->folder, &writer->tree->files, writer->job->engine, error);
    progress_end();
    return writer->job->scope == SCOPE_CHECKPOINT ? commit_checkpoint(writer, ok, error) : ok;
}

struct single_file {
    struct writer *writer;
    struct worker_file file;
    uint64_t written;
};

static bool append(void *context, const uint8_t *data, size_t length, struct error *error)
{
    struct single_file *single = context;
    const uint64_t offset = single->written;
    single->written += length;
    progress_show(single->written, single->file.entry.size);
    return write_at(single->writer, &single->file, (struct span){data, length}, offset, 0, error);
}

/* The producer may wait for a daemon, so signals are held only once it has finished. */
static bool write_by_producer(struct writer *writer, struct error *error)
{
    static struct path temporary;
    struct single_file single = {.writer = writer};
    struct worker_file *file = &single.file;
    if (!folder_stat(writer->tree->folder, 0, &file->entry, error))
        return false;
    temporary = tree_path(writer->tree, temporary_of(writer, 0, file->entry.path.text).text);
    signals_remove_first(temporary.text);
    if (!begin_file(writer, file, error))
        return false;
    if (file->disk.fd < 0)
        return true;
    /* With this second descriptor, the lock outlasts the close that comes before the rename. */
    const int locked = fcntl(file->disk.fd, F_DUPFD_CLOEXEC, 0);
    flock(file->disk.fd, LOCK_EX);
    progress_start();
    const bool is_complete = produce(&writer->job->producer, append, &single, error);
    progress_end();
    signals_hold();
    file->is_cut_short = !is_complete;
    const bool ok =
        end_file(writer, 0, file, error) && is_complete && commit_batch(writer, 0, error);
    if (locked >= 0)
        close(locked);
    return ok;
}

/* A batch's files are open, and all the batches together may take half of the descriptors. */
static size_t files_per_batch(unsigned threads)
{
    const long each = sysconf(_SC_OPEN_MAX) / 2 / threads;
    return each < 1 ? 1 : min_u64((size_t)each, MAX_BATCH_FILES);
}

static bool write_files(struct writer *writer, struct error *error)
{
    const bool is_single = writer->job->scope == SCOPE_FILE;
    const unsigned threads = is_single ? 1 : writer->job->engine->threads;
    if (getrandom(&writer->salt, sizeof writer->salt, 0) < 0)
        return fail_write(writer->tree->name, error);
    writer->batch_files = files_per_batch(threads);
    writer->batches = calloc(threads, sizeof *writer->batches);
    if (!writer->batches)
        return fail_memory(error);
    const bool ok =
        (is_single ? write_by_producer(writer, error) : write_by_workers(writer, error)) &&
        clear_once(writer, error);
    if (ok)
        records_remove_obsolete(&writer->records);
    else if (!writer->is_cleared) /* so no file has its final name */
        records_remove_added(&writer->records);
    signals_release();
    free(writer->batches);
    return ok;
}

/* Before the first byte */

/* Refuses the job only if its files surely do not fit. */
static bool check_space(const struct write_job *job, const struct old_files *old,
                        struct error *error)
{
    const struct tree *tree = &job->tree;
    struct space need = {.bytes = (double)tree->files.bytes - old->kept.bytes,
                         .files = (double)(tree->files.end - tree->files.first) - old->kept.files};
    if (job->options.overcommit || need.files <= 0)
        return true;
    if (job->scope == SCOPE_FOLDER) { /* a replaced file goes only once its new file is complete */
        const double one_file = fmin(need.bytes, (double)tree->files.largest_file);
        need.bytes = fmax(need.bytes - old->replaced.bytes, one_file) - old->removed.bytes;
        need.files -= old->replaced.files + old->removed.files;
    }
    const struct path name =
        tree_path(tree, job->scope == SCOPE_FILE ? folder_path(tree->folder, 0).text : "");
    return check_free_space(tree_directory(tree), name.text, need, error);
}

static bool open_directory(struct write_job *job, struct error *error)
{
    struct tree *tree = &job->tree;
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    tree->fd = open(tree_directory(tree), flags);
    if (tree->fd < 0 && job->scope == SCOPE_FOLDER) {
        /* A directory is made only once the job is known to be possible. */
        if (!check_space(job, &(struct old_files){0}, error))
            return false;
        if (make_folders_of(AT_FDCWD, tree_path(tree, "").text, NULL))
            tree->fd = open(tree->name, flags);
    }
    return tree->fd >= 0 || fail_write(tree_directory(tree), error);
}

static bool check_not_recipe(const struct writer *writer, struct error *error)
{
    const bool may_clash = writer->job->scope == SCOPE_FOLDER ||
                           families_have(&writer->records.families, family_of("model.safetensors"));
    return !may_clash || check_not_in_recipe(writer->tree, "", error);
}

bool writer_run(struct write_job *job, struct error *error)
{
    struct writer writer = {.job = job, .tree = &job->tree, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!open_directory(job, error))
        return false;
    const bool ok = records_open(&writer.records, job, error) && check_not_recipe(&writer, error) &&
                    old_files_find(&writer.old, &writer.records, error) &&
                    check_space(job, &writer.old, error) && write_files(&writer, error);
    free(writer.old.ranges);
    records_close(&writer.records);
    close(job->tree.fd);
    return ok;
}
