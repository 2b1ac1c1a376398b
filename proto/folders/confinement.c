#include "proto/folders/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool path_is_within(const char *root, const char *resolved)
{
    const size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    return strncmp(resolved, root, length) == 0 && resolved[length] == '/';
}

/* These all say that the path leads nowhere. */
static void simplify_errno(void)
{
    if (errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG)
        errno = ENOENT;
}

bool resolve_within(const char *root, const char *path, char resolved[PATH_MAX])
{
    struct stat found;
    if (!realpath(path, resolved) || stat(resolved, &found) != 0) {
        simplify_errno();
        return false;
    }
    errno = S_ISREG(found.st_mode) ? EXDEV : ENOENT;
    return S_ISREG(found.st_mode) && path_is_within(root, resolved);
}

/* Opens a name in a folder, and closes the folder. */
static int step_into(int folder, const char *name, int flags)
{
    const int fd = openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC);
    const int cause = errno;
    close(folder);
    errno = cause;
    return fd;
}

/* One part at a time, since O_NOFOLLOW is only about the last. */
int open_resolved(const char *resolved)
{
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s", resolved);
    int fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = parts + 1; fd >= 0 && rest;) {
        const char *part = strsep(&rest, "/");
        fd = step_into(fd, part, rest ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY);
    }
    if (fd < 0) {
        simplify_errno();
        return -1;
    }
    struct stat found;
    if (fstat(fd, &found) == 0 && S_ISREG(found.st_mode))
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}
