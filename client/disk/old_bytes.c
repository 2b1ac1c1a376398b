#include "client/disk/old_bytes.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/disk_file.h"

struct comparison {
    struct disk_file file;
    uint64_t offset, length;
    bool differs;
};

/* Fails, to end the reading, once the answer is known. */
static bool compare_bytes(void *context, const uint8_t *data, size_t length, struct error *error)
{
    static uint8_t found[256 << 10];
    struct comparison *comparison = context;
    (void)error;
    for (size_t done = 0; done < length && comparison->offset < comparison->length;) {
        const size_t step =
            min_u64(min_u64(length - done, sizeof found), comparison->length - comparison->offset);
        if (disk_file_read(&comparison->file, found, step, comparison->offset) != (ssize_t)step ||
            memcmp(found, data + done, step) != 0) {
            comparison->differs = true;
            return false;
        }
        done += step;
        comparison->offset += step;
    }
    return comparison->offset < comparison->length;
}

bool starts_right(const struct write_job *job, uint64_t number, uint64_t length, bool *is_right,
                  struct error *error)
{
    const struct folder *folder = job->tree.folder;
    *is_right = length == 0;
    if (length == 0)
        return true;
    const int fd = openat(job->tree.fd, folder->kind->path(folder, number).text,
                          O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return true;
    struct comparison comparison = {.file = {.fd = fd}, .length = length};
    if (job->scope == SCOPE_FILE)
        job->producer.run(job->producer.context, compare_bytes, &comparison, error);
    else
        drain(folder_open(folder, number, job->engine, error), compare_bytes, &comparison, error);
    close(fd);
    *is_right = comparison.offset == length;
    return *is_right || comparison.differs;
}
