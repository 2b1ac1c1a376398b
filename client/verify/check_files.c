#include "client/verify/check_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/disk/workers.h"
#include "client/verify/byte_damage.h"

/* So many missing files get a line each. A run of them that would pass this gets one line. */
#define MAX_NAMED_MISSING 10000

/* What is wrong with a file. A right one has no notes. */
struct notes {
    bool is_missing, is_other_type, has_other_size, is_copy;
    int read_error; /* an errno */
    uint64_t found_size;
    struct byte_damage *damage;
    struct file_path original; /* if it is a copy */
};

struct checker {
    const struct tree *tree;
    struct lookalikes *lookalikes;
    pthread_mutex_t lock; /* of the notes of files that several threads are in */

    /* For the calls that come in order: */
    struct findings *findings;
    struct file_path present;              /* the last directory that was there, with its '/' */
    uint64_t first_missing, missing_count; /* a run that has yet to be printed */
    uint64_t named_missing;
};

static struct notes *notes_of(struct crew_file *file)
{
    if (!file->notes)
        file->notes = calloc(1, sizeof(struct notes));
    return file->notes;
}

static bool is_absence(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

/* The files of a directory that is not there need not be tried one by one. */
static uint64_t count_absent(void *context, const struct crew_file *file)
{
    struct checker *checker = context;
    const struct tree *tree = checker->tree;
    const char *path = file->stat.path.text;
    const size_t length = (size_t)(basename(path) - path);
    if (text_equals((struct text){path, length}, checker->present.text))
        return 0;
    struct file_path directory = file->stat.path;
    directory.text[length] = '\0';
    for (char *slash = strchr(directory.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat found;
        *slash = '\0';
        const bool exists = fstatat(tree->fd, directory.text, &found, 0) == 0;
        if (exists ? !S_ISDIR(found.st_mode) : is_absence(errno))
            return min_u64(tree_end_of(tree, text_of(directory.text)), tree->share.end) -
                   file->number;
        *slash = '/';
    }
    checker->present = directory;
    return 0;
}

static void close_file(struct crew_file *file)
{
    disk_file_close(&file->disk);
    if (file->fd >= 0)
        close(file->fd);
}

static bool begin_file(void *context, struct crew_file *file, struct error *error)
{
    const struct checker *checker = context;
    struct stat found = {0};
    /* A named pipe in a file's place must not hold this up. */
    file->fd = openat(checker->tree->fd, file->stat.path.text,
                      O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const int cause = file->fd >= 0 && fstat(file->fd, &found) == 0 ? 0 : errno;
    const uint64_t size = (uint64_t)found.st_size;
    if (S_ISREG(found.st_mode)) {
        file->length = min_u64(size, file->stat.size);
        file->disk = disk_file_open(file->fd, &found);
    }
    if (S_ISREG(found.st_mode) && size == file->stat.size)
        return true;
    struct notes *notes = notes_of(file);
    if (!notes) {
        close_file(file);
        return fail_memory(error);
    }
    if (is_absence(cause)) {
        notes->is_missing = true;
    } else if (cause != 0) {
        notes->read_error = cause;
    } else if (!S_ISREG(found.st_mode)) {
        notes->is_other_type = true;
    } else {
        notes->has_other_size = true;
        notes->found_size = size;
    }
    return true;
}

/* Returns 0 or an errno. */
static int read_piece(const struct disk_file *disk, const struct crew_piece *piece)
{
    const ssize_t got = disk_file_read(disk, piece->spare, piece->bytes.length, piece->offset);
    if (got < 0)
        return errno;
    return (size_t)got < piece->bytes.length ? ENODATA : 0; /* it was cut after it was opened */
}

static bool note_read_error(struct checker *checker, struct crew_file *file, int cause)
{
    pthread_mutex_lock(&checker->lock);
    struct notes *notes = notes_of(file);
    if (notes)
        notes->read_error = cause;
    pthread_mutex_unlock(&checker->lock);
    return notes != NULL;
}

static bool note_damage(struct checker *checker, struct crew_file *file,
                        const struct crew_piece *piece)
{
    pthread_mutex_lock(&checker->lock);
    struct notes *notes = notes_of(file);
    struct byte_damage *part = notes ? byte_damage_part(&notes->damage, piece->part) : NULL;
    pthread_mutex_unlock(&checker->lock);
    if (!part)
        return false;
    /* The part is this thread's own, so it needs no lock. */
    byte_damage_measure(part, piece->offset, piece->bytes.data, piece->spare, piece->bytes.length);
    return true;
}

static bool compare_piece(void *context, struct crew_file *file, const struct crew_piece *piece,
                          struct error *error)
{
    struct checker *checker = context;
    const int cause = read_piece(&file->disk, piece);
    if (cause != 0)
        return note_read_error(checker, file, cause) || fail_memory(error);
    if (memcmp(piece->bytes.data, piece->spare, piece->bytes.length) == 0)
        return true;
    return note_damage(checker, file, piece) || fail_memory(error);
}

static void drop_notes(struct crew_file *file)
{
    struct notes *notes = file->notes;
    if (notes)
        byte_damage_free(notes->damage);
    free(notes);
    file->notes = NULL;
}

static bool end_file(void *context, unsigned thread, struct crew_file *file, struct error *error)
{
    (void)thread;
    (void)error;
    const struct checker *checker = context;
    struct notes *notes = file->notes;
    if (!file->is_cut_short && notes && notes->damage) {
        const uint64_t size = notes->has_other_size ? notes->found_size : file->stat.size;
        notes->is_copy = lookalikes_find(checker->lookalikes, file->fd, size, file->stat.path.text,
                                         &notes->original);
    }
    close_file(file);
    return true;
}

static void report_missing_run(struct checker *checker)
{
    const struct folder *folder = checker->tree->folder;
    const uint64_t first = checker->first_missing, count = checker->missing_count;
    checker->missing_count = 0;
    if (count > 1 && checker->named_missing + count > MAX_NAMED_MISSING) {
        const struct file_path path = folder->kind->path(folder, first);
        const struct file_path last = folder->kind->path(folder, first + count - 1);
        file_mismatch(checker->findings,
                      &(struct file_fault){
                          .kind = "missing", .path = path.text, .files = count, .last = last.text},
                      "%" PRIu64 " files are missing, from this one to %s", count, last.text);
        return;
    }
    checker->named_missing += count;
    for (uint64_t number = first; number < first + count; number++) {
        const struct file_path path = folder->kind->path(folder, number);
        file_mismatch(checker->findings, &(struct file_fault){.kind = "missing", .path = path.text},
                      "the file is missing");
    }
}

static void report_size(struct findings *findings, const struct crew_file *file)
{
    const struct notes *notes = file->notes;
    const struct file_fault fault = {
        .kind = "length",
        .path = file->stat.path.text,
        .original = notes->is_copy ? notes->original.text : NULL,
        .expected_size = file->stat.size,
        .found_size = notes->found_size,
    };
    file_mismatch(findings, &fault,
                  "the file has the wrong size: it is too %s, with %" PRIu64 " bytes, not %" PRIu64,
                  fault.found_size < fault.expected_size ? "short" : "long", fault.found_size,
                  fault.expected_size);
}

static void report_damage(struct findings *findings, const struct crew_file *file)
{
    const struct notes *notes = file->notes;
    struct extents extents;
    byte_damage_join(notes->damage, &extents);
    struct file_fault fault = {
        .kind = "damaged",
        .path = file->stat.path.text,
        .original = notes->is_copy ? notes->original.text : NULL,
        .extents = &extents,
    };
    for (size_t k = 0; k < extents.count; k++)
        fault.differing += extents.list[k].count;
    findings->differing += fault.differing;
    file_mismatch(findings, &fault, "the file is damaged: %" PRIu64 " of %" PRIu64 " bytes differ",
                  fault.differing, file->length);
}

static void report_notes(struct findings *findings, const struct crew_file *file)
{
    const struct notes *notes = file->notes;
    const char *path = file->stat.path.text;
    if (notes->is_other_type)
        file_mismatch(findings, &(struct file_fault){.kind = "missing", .path = path},
                      "the file is missing: what has its name is not a regular file");
    if (notes->has_other_size)
        report_size(findings, file);
    /* If it is a copy of a file of another size, report_size has said so, and that is enough. */
    if (notes->damage && !(notes->has_other_size && notes->is_copy))
        report_damage(findings, file);
    if (notes->read_error != 0)
        file_unreadable(findings, path, notes->read_error);
}

static bool report_file(void *context, struct crew_file *file, struct progress *progress,
                        struct error *error)
{
    struct checker *checker = context;
    struct findings *findings = checker->findings;
    const struct notes *notes = file->notes;
    if (file->absent > 0 || (notes && notes->is_missing)) {
        if (checker->missing_count == 0)
            checker->first_missing = file->number;
        checker->missing_count += file->absent > 0 ? file->absent : 1;
    } else if (!file->is_cut_short) {
        if (notes || checker->missing_count > 0)
            progress_erase(progress);
        report_missing_run(checker);
        if (notes)
            report_notes(findings, file);
        findings->files++;
        findings->bytes += file->length;
    }
    drop_notes(file);
    return !ferror(stdout) || fail(error, STATUS_INTERNAL, "cannot write the report");
}

bool check_files(const struct tree *tree, struct engine *engine, struct lookalikes *lookalikes,
                 struct findings *findings, struct error *error)
{
    struct checker checker = {.tree = tree,
                              .lookalikes = lookalikes,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .findings = findings};
    const struct crew_task task = {
        .context = &checker,
        .begin = begin_file,
        .take = compare_piece,
        .end = end_file,
        .count_absent = count_absent,
        .report = report_file,
    };
    if (!crew_run(&task, tree, engine, error))
        return false;
    report_missing_run(&checker);
    return true;
}
