/* Whether new files fit on their disk. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "client/disk/writer/old_files.h"
#include "kernels/base/digits.h"

/* Of the path, or of the nearest directory above it that exists. */
static bool find_disk(const char *name, struct statvfs *disk)
{
    char copy[PATH_MAX], *path = copy;
    snprintf(copy, sizeof copy, "%s", name);
    while (statvfs(path, disk) != 0) {
        if (errno != ENOENT || strcmp(path, ".") == 0)
            return false;
        path = dirname(path);
    }
    return true;
}

bool check_free_space(const char *path, const char *name, struct space need, struct error *error)
{
    struct statvfs disk;
    /* Some file systems do not count their blocks, and some not their files. */
    if (!find_disk(path, &disk) || disk.f_blocks == 0)
        return true;
    const double free_bytes =
        (double)disk.f_frsize * (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail);
    if (need.bytes > free_bytes)
        return fail(error, STATUS_INTERNAL,
                    "cannot write %.400s: not enough space: it needs %s, and the disk has %s free; "
                    "--overcommit tries anyway",
                    name, size_digits(need.bytes).text, size_digits(free_bytes).text);
    if (disk.f_files > 0 && need.files > (double)disk.f_favail)
        return fail(error, STATUS_INTERNAL,
                    "cannot write %.400s: not enough space: there are %.0f files to make, and the "
                    "disk has inodes for %.0f; --overcommit tries anyway",
                    name, need.files, (double)disk.f_favail);
    return true;
}
