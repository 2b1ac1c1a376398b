#include "kernels/base/io.h"

#include <errno.h>
#include <unistd.h>

ssize_t read_fully(int fd, void *out, size_t length, off_t offset)
{
    size_t done = 0;
    while (done < length) {
        char *rest = (char *)out + done;
        const ssize_t count = offset == IO_SEQUENTIAL
                                  ? read(fd, rest, length - done)
                                  : pread(fd, rest, length - done, offset + (off_t)done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0)
            break;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

bool write_fully(int fd, const void *bytes, size_t length, off_t offset)
{
    size_t done = 0;
    while (done < length) {
        const char *rest = (const char *)bytes + done;
        const ssize_t count = offset == IO_SEQUENTIAL
                                  ? write(fd, rest, length - done)
                                  : pwrite(fd, rest, length - done, offset + (off_t)done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}
