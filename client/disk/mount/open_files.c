#include "client/disk/mount/open_files.h"

#include <stdlib.h>

#include "kernels/base/clock.h"

#define MAX_IDLE_FILES 128
/* The kernel cuts one read into several requests, so two in a row do not yet make a stream. */
#define STREAM_BYTES ((uint64_t)4 << 20)
#define PAUSE_S 0.1 /* a stream that has paused for this long gives its slabs to the others */

struct open_file {
    struct file *file;
    uint64_t number;
    uint64_t start, end; /* the latest run of consecutive reads */
    bool was_stream;
    double used_at;
    struct file_states states; /* after the latest read */
    LIST_ENTRY(open_file) link;
};

static void close_file(struct open_file *open)
{
    if (open)
        file_close(open->file);
    free(open);
}

static struct open_file *open_file(const struct open_files *files, uint64_t number,
                                   struct error *error)
{
    struct open_file *open = calloc(1, sizeof *open);
    if (!open) {
        fail_memory(error);
        return NULL;
    }
    open->number = number;
    open->file = folder_open(files->folder, number, files->engine, error);
    if (open->file)
        return open;
    free(open);
    return NULL;
}

static bool is_stream(const struct open_file *open)
{
    return open->end - open->start > STREAM_BYTES;
}

/* The idle file whose last read ended at the offset; or else the least recently used one of that
 * number that can seek cheaply; or NULL. */
static struct open_file *take_idle(struct open_files *files, uint64_t number, uint64_t offset)
{
    struct open_file *found = NULL, *open = NULL;
    pthread_mutex_lock(&files->lock);
    LIST_FOREACH(open, &files->idle, link)
    {
        if (open->number != number || (open->end != offset && open->states.has_sequence))
            continue;
        found = open;
        if (open->end == offset)
            break;
    }
    if (found)
        LIST_REMOVE(found, link);
    pthread_mutex_unlock(&files->lock);
    return found;
}

/* The least recently used file with cuRAND generators, if the idle files leave too few for another
 * like it; or NULL. Streams go last. The mount never learns that a file was closed. */
static struct open_file *take_hoarder(struct open_files *files)
{
    struct open_file *oldest = NULL, *open = NULL;
    double held = 0;
    pthread_mutex_lock(&files->lock);
    LIST_FOREACH(open, &files->idle, link)
    {
        held += open->states.pool_fraction;
        const bool is_spared = open->was_stream && oldest && !oldest->was_stream;
        if (open->states.pool_fraction > 0 && !is_spared)
            oldest = open;
    }
    if (oldest && held + oldest->states.pool_fraction > 1)
        LIST_REMOVE(oldest, link);
    else
        oldest = NULL;
    pthread_mutex_unlock(&files->lock);
    return oldest;
}

/* Also drops the look-ahead of paused streams, and closes the oldest file if there are too many. */
static void put_idle(struct open_files *files, struct open_file *latest)
{
    struct open_file *excess = NULL, *open = NULL;
    struct error ignored; /* preparing no bytes of a file that has been read cannot fail */
    size_t count = 0;
    latest->used_at = seconds_now();
    latest->was_stream |= is_stream(latest);
    latest->states = file_states(latest->file);
    pthread_mutex_lock(&files->lock);
    LIST_INSERT_HEAD(&files->idle, latest, link);
    LIST_FOREACH(open, &files->idle, link)
    {
        if (is_stream(open) && latest->used_at - open->used_at > PAUSE_S) {
            file_prepare(open->file, open->end, 0, &ignored);
            open->start = open->end;
        }
        if (++count > MAX_IDLE_FILES)
            excess = open;
    }
    if (excess)
        LIST_REMOVE(excess, link);
    pthread_mutex_unlock(&files->lock);
    close_file(excess);
}

bool open_files_read(struct open_files *files, uint64_t number, uint64_t offset, size_t length,
                     void *out, struct error *error)
{
    struct open_file *open = take_idle(files, number, offset);
    if (!open || open->end != offset)
        for (struct open_file *hoarder; (hoarder = take_hoarder(files));)
            close_file(hoarder);
    if (!open)
        open = open_file(files, number, error);
    if (!open)
        return false;
    if (open->end != offset)
        open->start = offset;
    open->end = offset + length;
    /* A file does not work ahead of the range that it was prepared for. */
    const bool ok = (is_stream(open) || file_prepare(open->file, offset, length, error)) &&
                    file_read_at(open->file, offset, length, out, error);
    if (ok && open->end < open->file->size)
        put_idle(files, open);
    else
        close_file(open);
    return ok;
}

void open_files_close(struct open_files *files)
{
    for (struct open_file *open = LIST_FIRST(&files->idle), *next; open; open = next) {
        next = LIST_NEXT(open, link);
        close_file(open);
    }
    LIST_INIT(&files->idle);
}
