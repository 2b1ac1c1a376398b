/* Compares a node's files with those on the disk, byte for byte, and reports them in order. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/progress.h"
#include "client/disk/workers.h"
#include "client/verify/check.h"
#include "client/verify/duplicate_file.h"

/* So many missing files get a line each. A run that would pass this number gets one line. */
#define MAX_NAMED_MISSING 10000
/* Even on fewer cores, so that some threads compute while others wait for the disk. */
#define MIN_THREADS 4

/* The damage in one thread's range of a file. */
struct range_damage {
    struct range_damage *next; /* in the file's order */
    uint64_t start;
    struct damage damage;
};

/* What is wrong with a file. A right file has no result. */
struct result {
    bool is_missing, is_other_type, has_other_size, is_copy;
    int read_error; /* an errno */
    uint64_t found_size;
    struct range_damage *ranges;    /* end_file joins them all into the first */
    struct file_location *elements; /* as in struct fault. It owns the names */
    struct file_path original;      /* if the file is a copy */
};

struct checker {
    const struct tree *tree;
    struct engine *engine;
    struct duplicates *duplicates;
    pthread_mutex_t lock; /* guards the results of files that several threads are in */

    /* For the calls that come in order: */
    struct findings *findings;
    struct file_path present;              /* the last directory that exists, with its '/' */
    uint64_t first_missing, missing_count; /* a run that has yet to be printed */
    uint64_t named_missing;
};

static struct result *result_of(struct worker_file *file)
{
    if (!file->result)
        file->result = calloc(1, sizeof(struct result));
    return file->result;
}

static bool is_absence(int cause)
{
    return cause == ENOENT || cause == ENOTDIR;
}

/* The files of a directory that is not there need not be tried one by one. */
static uint64_t count_absent(void *context, const struct worker_file *file)
{
    struct checker *checker = context;
    const struct tree *tree = checker->tree;
    const char *path = file->entry.path.text;
    const size_t length = (size_t)(basename(path) - path);
    if (text_equals((struct text){path, length}, checker->present.text))
        return 0;
    struct file_path directory = file->entry.path;
    directory.text[length] = '\0';
    for (char *slash = strchr(directory.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat found;
        *slash = '\0';
        const bool exists = fstatat(tree->fd, directory.text, &found, 0) == 0;
        if (exists ? !S_ISDIR(found.st_mode) : is_absence(errno))
            return min_u64(tree_files_in(tree, text_of(directory.text)).end, tree->files.end) -
                   file->number;
        *slash = '/';
    }
    checker->present = directory;
    return 0;
}

static bool begin_file(void *context, struct worker_file *file, struct error *error)
{
    const struct checker *checker = context;
    struct stat found = {0};
    /* A named pipe in a file's place must not block the open. */
    const int fd = openat(checker->tree->fd, file->entry.path.text,
                          O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    const int cause = fd >= 0 && fstat(fd, &found) == 0 ? 0 : errno;
    file->disk.fd = fd;
    const uint64_t size = (uint64_t)found.st_size;
    file->length = S_ISREG(found.st_mode) ? min_u64(size, file->entry.size) : 0;
    if (S_ISREG(found.st_mode))
        disk_file_bypass_cache(&file->disk, &found);
    if (S_ISREG(found.st_mode) && size == file->entry.size)
        return true;
    struct result *result = result_of(file);
    if (!result) {
        if (fd >= 0)
            close(fd);
        return fail_memory(error);
    }
    if (is_absence(cause)) {
        result->is_missing = true;
    } else if (cause != 0) {
        result->read_error = cause;
    } else if (!S_ISREG(found.st_mode)) {
        result->is_other_type = true;
    } else {
        result->has_other_size = true;
        result->found_size = size;
    }
    return true;
}

/* The list's range that starts there, added if need be; or NULL. */
static struct range_damage *range_at(struct range_damage **list, uint64_t start)
{
    while (*list && (*list)->start < start)
        list = &(*list)->next;
    if (*list && (*list)->start == start)
        return *list;
    struct range_damage *range = malloc(sizeof *range);
    if (!range)
        return NULL;
    *range = (struct range_damage){.next = *list, .start = start, .damage = damage_of_bytes()};
    *list = range;
    return range;
}

static bool compare_chunk(void *context, struct worker_file *file, const struct chunk *chunk,
                          struct error *error)
{
    struct checker *checker = context;
    const enum comparison comparison = disk_file_compare(
        &file->disk, chunk->offset, (struct span){chunk->data, chunk->length}, chunk->scratch);
    const int cause = errno;
    if (comparison == BYTES_EQUAL)
        return true;
    struct range_damage *range = NULL;
    pthread_mutex_lock(&checker->lock);
    struct result *result = result_of(file);
    if (result && comparison == BYTES_UNREADABLE)
        result->read_error = cause;
    else if (result)
        range = range_at(&result->ranges, chunk->range_start);
    pthread_mutex_unlock(&checker->lock);
    if (!result || (comparison == BYTES_DIFFER && !range))
        return fail_memory(error);
    if (range) { /* it is this thread's own, and needs no lock */
        range->damage.elements = chunk->offset;
        damage_measure(&range->damage, chunk->data, chunk->scratch, chunk->length);
    }
    return true;
}

/* Leaves the whole file's damage in the first range. It does not depend on where the threads
 * divided the file. */
static void join_ranges(struct range_damage *ranges)
{
    struct damage all = damage_of_bytes();
    for (struct range_damage *range = ranges; range; range = range->next) {
        extents_finish(&range->damage.extents);
        if (range->damage.extents.gap > all.extents.gap) /* then the file needs that gap too */
            all.extents.gap = range->damage.extents.gap;
    }
    for (const struct range_damage *range = ranges; range; range = range->next) {
        const struct extents *extents = &range->damage.extents;
        for (const struct extent *one = extents->list; one < extents->list + extents->count; one++)
            extents_add_run(&all.extents, one->first, one->last, one->count);
        all.differing += range->damage.differing;
    }
    extents_finish(&all.extents);
    ranges->damage = all;
}

/* Locates an extent's first wrong element. False if only headers or padding are wrong. */
static bool locate_extent(struct file *generated, const struct disk_file *disk,
                          const struct extent *extent, struct file_location *location)
{
    alignas(64) uint8_t expected[4096], found[sizeof expected];
    struct error ignored;
    for (uint64_t offset = extent->first; offset <= extent->last;) {
        if (!file_locate(generated, offset, location)) {
            offset += location->length;
            continue;
        }
        const size_t length =
            min_u64(min_u64(location->length, extent->last + 1 - offset), sizeof expected);
        if (!file_read_at(generated, offset, length, expected, &ignored) ||
            disk_file_read(disk, found, length, offset) != (ssize_t)length)
            return false;
        for (size_t k = 0; k < length; k++) {
            if (expected[k] == found[k])
                continue;
            file_locate(generated, offset + k, location);
            if (location->packed == 0)
                return true;
            const unsigned bit = (unsigned)__builtin_ctz(expected[k] ^ found[k]);
            location->element += bit;
            if (bit < location->packed) /* the other bits are padding */
                return true;
        }
        offset += length;
    }
    return false;
}

/* Sets result->elements. A copy of another file is wrong as a whole, and gets no names. */
static bool locate_damage(const struct checker *checker, const struct worker_file *file,
                          struct result *result, struct error *error)
{
    const struct extents *extents = &result->ranges->damage.extents;
    result->elements = calloc(extents->count, sizeof *result->elements);
    if (!result->elements)
        return fail_memory(error);
    if (result->is_copy)
        return true;
    struct file *generated =
        folder_open(checker->tree->folder, file->number, checker->engine, error);
    bool ok = generated != NULL;
    for (size_t k = 0; ok && k < extents->count; k++) {
        struct file_location location;
        if (!locate_extent(generated, &file->disk, &extents->list[k], &location))
            continue;
        location.name = strdup(location.name);
        result->elements[k] = location;
        ok = location.name || fail_memory(error);
    }
    file_close(generated);
    return ok;
}

static bool end_file(void *context, unsigned thread, struct worker_file *file, struct error *error)
{
    const struct checker *checker = context;
    struct result *result = file->result;
    bool ok = true;
    (void)thread;
    if (!file->is_cut_short && result && result->ranges) {
        const uint64_t size = result->has_other_size ? result->found_size : file->entry.size;
        join_ranges(result->ranges);
        result->is_copy = duplicates_find(checker->duplicates, &file->disk, size,
                                          file->entry.path.text, &result->original);
        ok = locate_damage(checker, file, result, error);
        file->is_cut_short = !ok;
    }
    if (file->disk.fd >= 0)
        close(file->disk.fd);
    return ok;
}

static void free_result(struct result *result)
{
    if (!result)
        return;
    for (size_t k = 0; result->elements && k < result->ranges->damage.extents.count; k++)
        free((char *)result->elements[k].name);
    free(result->elements);
    while (result->ranges) {
        struct range_damage *next = result->ranges->next;
        free(result->ranges);
        result->ranges = next;
    }
    free(result);
}

static void report_missing_run(struct checker *checker)
{
    const struct folder *folder = checker->tree->folder;
    const uint64_t first = checker->first_missing, count = checker->missing_count;
    checker->missing_count = 0;
    if (count > 1 && checker->named_missing + count > MAX_NAMED_MISSING) {
        const struct file_path path = folder_path(folder, first);
        const struct file_path last = folder_path(folder, first + count - 1);
        findings_fault(checker->findings,
                       &(struct fault){
                           .kind = "missing", .path = path.text, .files = count, .last = last.text},
                       "%" PRIu64 " files are missing, from this one to %s", count, last.text);
        return;
    }
    checker->named_missing += count;
    for (uint64_t number = first; number < first + count; number++) {
        const struct file_path path = folder_path(folder, number);
        findings_fault(checker->findings, &(struct fault){.kind = "missing", .path = path.text},
                       "the file is missing");
    }
}

static void report_size(struct findings *findings, const struct worker_file *file)
{
    const struct result *result = file->result;
    const struct fault fault = {
        .kind = "length",
        .path = file->entry.path.text,
        .original = result->is_copy ? result->original.text : NULL,
        .expected_size = file->entry.size,
        .found_size = result->found_size,
    };
    findings_fault(findings, &fault,
                   "the file has the wrong size: it is too %s, with %" PRIu64
                   " bytes, not %" PRIu64,
                   fault.found_size < fault.expected_size ? "short" : "long", fault.found_size,
                   fault.expected_size);
}

static void report_damage(struct findings *findings, const struct worker_file *file)
{
    const struct result *result = file->result;
    const struct fault fault = {
        .kind = "damaged",
        .path = file->entry.path.text,
        .original = result->is_copy ? result->original.text : NULL,
        .damage = &result->ranges->damage,
        .elements = result->elements,
    };
    findings->differing += fault.damage->differing;
    findings_fault(findings, &fault, "the file is damaged: %" PRIu64 " of %" PRIu64 " bytes differ",
                   fault.damage->differing, (uint64_t)file->length);
}

static void report_result(struct findings *findings, const struct worker_file *file)
{
    const struct result *result = file->result;
    const char *path = file->entry.path.text;
    if (result->is_other_type)
        findings_fault(findings, &(struct fault){.kind = "missing", .path = path},
                       "the file is missing: what has its name is not a regular file");
    if (result->has_other_size)
        report_size(findings, file);
    /* For a copy of a file of another size, report_size has said enough. */
    if (result->ranges && !(result->has_other_size && result->is_copy))
        report_damage(findings, file);
    if (result->read_error != 0)
        file_unreadable(findings, path, result->read_error);
}

static bool report_file(void *context, struct worker_file *file, struct error *error)
{
    struct checker *checker = context;
    struct findings *findings = checker->findings;
    const struct result *result = file->result;
    if (file->absent > 0 || (result && result->is_missing)) {
        if (checker->missing_count == 0)
            checker->first_missing = file->number;
        checker->missing_count += file->absent > 0 ? file->absent : 1;
    } else if (!file->is_cut_short) {
        report_missing_run(checker);
        if (result)
            report_result(findings, file);
        findings->files++;
        findings->bytes += file->length;
    }
    free_result(file->result);
    return !ferror(stdout) || fail(error, STATUS_INTERNAL, "cannot write the report");
}

bool compare_files(struct check *check, const struct tree *tree, struct duplicates *duplicates,
                   struct error *error)
{
    struct engine *engine = &check->engine;
    struct checker checker = {.tree = tree,
                              .engine = engine,
                              .duplicates = duplicates,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .findings = &check->findings};
    const struct worker_task task = {
        .context = &checker,
        .begin = begin_file,
        .take = compare_chunk,
        .end = end_file,
        .count_absent = count_absent,
        .report = report_file,
    };
    if (engine->options.threads == 0 && engine->threads < MIN_THREADS)
        engine->threads = MIN_THREADS;
    progress_start();
    const bool ok = workers_run(&task, tree->folder, &tree->files, engine, error);
    progress_end();
    if (ok)
        report_missing_run(&checker);
    return ok;
}
