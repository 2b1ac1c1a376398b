#include "client/disk/save.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/progress.h"
#include "client/disk/free_space.h"
#include "client/disk/inputs.h"
#include "client/disk/names.h"
#include "client/disk/writer.h"

/* A folder of one file, which can only be named and measured. */
struct one_file {
    struct folder folder;
    struct folder_entry stat;
};

static struct file_path one_path(const struct folder *folder, uint64_t number)
{
    (void)number;
    return ((const struct one_file *)folder)->stat.path;
}

static bool one_size(const struct folder *folder, uint64_t number, uint64_t *size,
                     struct error *error)
{
    (void)number;
    (void)error;
    *size = ((const struct one_file *)folder)->stat.size;
    return true;
}

static bool save_file(const char *path, const struct single *single, struct write_options options,
                      struct error *error)
{
    static const struct folder_kind kind = {.path = one_path, .size = one_size};
    struct one_file file = {.folder = {.kind = &kind, .file_count = 1, .is_checkpoint = true},
                            .stat.size = *single->size};
    const char *name = basename(path);
    char directory[PATH_MAX];
    snprintf(file.stat.path.text, sizeof file.stat.path.text, "%s", name);
    snprintf(directory, sizeof directory, "%.*s", (int)(name - path), path);
    struct write_job job = {
        .tree = {.folder = &file.folder,
                 .share = {.end = 1, .bytes = *single->size},
                 .name = directory},
        .scope = SCOPE_FILE,
        .options = options,
        .manifest = single->manifest ? single->manifest ^ family_of_exactly(name) : 0,
        .producer = single->producer,
    };
    return writer_run(&job, error);
}

struct stream {
    const char *name;
    int fd;
    bool got_epipe;
    const uint64_t *size;
    uint64_t written;
    struct progress progress;
};

static bool write_stream(void *context, const uint8_t *data, size_t length, struct error *error)
{
    struct stream *stream = context;
    for (size_t done = 0; done < length;) {
        const ssize_t written = TEMP_FAILURE_RETRY(write(stream->fd, data + done, length - done));
        if (written < 0) {
            stream->got_epipe = errno == EPIPE;
            return fail_write(stream->name, error);
        }
        done += (size_t)written;
    }
    stream->written += length;
    progress_show(&stream->progress, stream->written, *stream->size);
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

static bool save_stream(const struct destination *destination, int fd, const struct single *single,
                        struct write_options options, struct error *error)
{
    if (destination_is_on_disk(destination) &&
        !check_open_file(destination, fd, *single->size, options, error))
        return false;
    struct stream stream = {.name = destination->name,
                            .fd = fd,
                            .size = single->size,
                            .progress = progress_start(!isatty(fd))};
    const bool ok = single->producer.run(single->producer.context, write_stream, &stream, error);
    progress_erase(&stream.progress);
    return ok || stream.got_epipe;
}

bool save(const struct destination *destination, const struct single *single,
          struct write_options options, struct error *error)
{
    if (destination->kind == DESTINATION_FILE)
        return save_file(destination->path, single, options, error);
    if (destination->kind == DESTINATION_DESCRIPTOR)
        return save_stream(destination, destination->descriptor, single, options, error);
    /* A regular file here is open in another process, and keeps what that has written. */
    const int append = S_ISREG(destination->existing.st_mode) ? O_APPEND : 0;
    const int fd = open(destination->path, O_WRONLY | O_CLOEXEC | O_NOCTTY | append);
    if (fd < 0)
        return fail_write(destination->name, error);
    const bool ok = save_stream(destination, fd, single, options, error);
    if (close(fd) != 0 && ok)
        return fail_write(destination->name, error);
    return ok;
}
