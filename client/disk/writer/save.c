/* Puts one file where -o says: on a disk through writer_run, or into a descriptor, a pipe or a
 * device. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/input.h"
#include "client/disk/progress.h"
#include "client/disk/writer/old_files.h"
#include "kernels/base/io.h"

static bool save_file(const char *path, struct write_job job, uint64_t size, struct error *error)
{
    const struct single_folder single = single_folder(basename(path), size, NULL);
    const struct path directory = path_beside(path, "");
    job.tree = (struct tree){
        .folder = &single.folder, .files = {.end = 1, .bytes = size}, .name = directory.text};
    job.scope = SCOPE_FILE;
    if (job.manifest)
        job.manifest ^= family_of_exactly(basename(path));
    return writer_run(&job, error);
}

struct stream {
    const char *name;
    int fd;
    bool got_epipe;
    const uint64_t *size;
    uint64_t written;
};

static bool write_stream(void *context, const uint8_t *data, size_t length, struct error *error)
{
    struct stream *stream = context;
    if (!write_fully(stream->fd, data, length, IO_SEQUENTIAL)) {
        stream->got_epipe = errno == EPIPE;
        return fail_write(stream->name, error);
    }
    stream->written += length;
    progress_show(stream->written, *stream->size);
    return true;
}

/* For a regular file that a shell or another process has open. */
static bool check_open_file(const struct destination *destination, int fd, uint64_t size,
                            struct write_options options, struct error *error)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (inputs_include(&destination->existing))
        return fail_input(destination->name, error);
    return options.overcommit ||
           check_free_space(path, destination->name, (struct space){.bytes = (double)size}, error);
}

static bool save_stream(const struct destination *destination, int fd, const struct write_job *job,
                        const uint64_t *size, struct error *error)
{
    if (destination_is_on_disk(destination) &&
        !check_open_file(destination, fd, *size, job->options, error))
        return false;
    struct stream stream = {.name = destination->name, .fd = fd, .size = size};
    if (!isatty(fd))
        progress_start();
    const bool ok = produce(&job->producer, write_stream, &stream, error);
    progress_end();
    return ok || stream.got_epipe;
}

bool save(const struct destination *destination, struct write_job job, const uint64_t *size,
          struct error *error)
{
    if (destination->kind == DESTINATION_FILE)
        return save_file(destination->path, job, *size, error);
    if (destination->kind == DESTINATION_DESCRIPTOR)
        return save_stream(destination, destination->descriptor, &job, size, error);
    /* A regular file here is open in another process, and keeps what that process has written. */
    const int append = S_ISREG(destination->existing.st_mode) ? O_APPEND : 0;
    const int fd = open(destination->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | append);
    if (fd < 0)
        return fail_write(destination->name, error);
    const bool ok = save_stream(destination, fd, &job, size, error);
    if (close(fd) != 0 && ok)
        return fail_write(destination->name, error);
    return ok;
}
