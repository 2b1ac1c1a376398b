/* Finds out what a name given to -o stands for, before any work is done. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/disk/writer/writer.h"

#define MAX_LINKS 40 /* as in the kernel */

static bool fail_because(int cause, const char *name, struct error *error)
{
    errno = cause;
    return fail_write(name, error);
}

/* A link in /proc stands for an open file. Its text is no path to write to. */
static bool is_in_proc(const char *path)
{
    struct statfs system;
    return statfs(folder_of(path).text, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool is_own_descriptor(const char *path)
{
    static const char *const own_folders[] = {"/proc/self/fd", "/proc/thread-self/fd"};
    char folder[PATH_MAX], own[PATH_MAX];
    if (!realpath(folder_of(path).text, folder))
        return false;
    for (size_t k = 0; k < COUNT_OF(own_folders); k++)
        if (realpath(own_folders[k], own) && strcmp(folder, own) == 0)
            return true;
    return false;
}

/* Follows the last component's links, as far as a file, a missing name or /proc. */
static bool follow_links(struct destination *destination, struct error *error)
{
    char *path = destination->path, target[PATH_MAX];
    for (int count = 0; count <= MAX_LINKS; count++) {
        const ssize_t length = readlink(path, target, sizeof target);
        if (length < 0 || is_in_proc(path))
            return true;
        const size_t kept = target[0] == '/' ? 0 : (size_t)(basename(path) - path);
        if (kept + (size_t)length >= PATH_MAX)
            return fail_because(ENAMETOOLONG, destination->name, error);
        memcpy(path + kept, target, (size_t)length);
        path[kept + (size_t)length] = '\0';
    }
    return fail_because(ELOOP, destination->name, error);
}

static bool check_descriptor(const struct destination *destination, struct error *error)
{
    /* A descriptor that closes on exec was not inherited, but opened by this program. */
    const bool is_inherited = fcntl(destination->descriptor, F_GETFD) == 0;
    if (!is_inherited || (fcntl(destination->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return fail_because(EBADF, destination->name, error);
    return true;
}

static bool check_file(const struct destination *destination, struct error *error)
{
    const struct path folder = folder_of(destination->path);
    struct stat holder;
    if (stat(folder.text, &holder) != 0 || faccessat(AT_FDCWD, folder.text, W_OK, AT_EACCESS) != 0)
        return fail(error, STATUS_INTERNAL, "cannot write %.250s: %s, for the folder %.250s",
                    destination->name, strerror(errno), folder.text);
    if (!destination->exists)
        return true;
    const uid_t user = geteuid();
    const bool owns = user == 0 || user == holder.st_uid || user == destination->existing.st_uid;
    if ((holder.st_mode & S_ISVTX) && !owns)
        return fail_because(EPERM, destination->name, error);
    return true;
}

bool destination_find(struct destination *destination, const char *name, struct error *error)
{
    *destination = (struct destination){
        .kind = DESTINATION_DESCRIPTOR,
        .name = "standard output",
        .descriptor = STDOUT_FILENO,
    };
    if (!name || is_dash(name)) {
        destination->exists = fstat(STDOUT_FILENO, &destination->existing) == 0;
        return true;
    }
    destination->name = name;
    destination->exists = stat(name, &destination->existing) == 0;
    if (!destination->exists && errno != ENOENT)
        return fail_write(name, error);
    if (S_ISDIR(destination->existing.st_mode))
        return fail_because(EISDIR, name, error);
    snprintf(destination->path, sizeof destination->path, "%s", name);
    if (!follow_links(destination, error))
        return false;

    const char *path = destination->path;
    if (is_own_descriptor(path)) {
        destination->descriptor = destination->exists ? (int)strtol(basename(path), NULL, 10) : -1;
        return check_descriptor(destination, error);
    }
    if (destination->exists && (!S_ISREG(destination->existing.st_mode) || is_in_proc(path))) {
        destination->kind = DESTINATION_STREAM;
        return true;
    }
    destination->kind = DESTINATION_FILE;
    return check_file(destination, error);
}
