#include "proto/folders/recipe/confinement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_LINKS 40 /* in one path, as in Linux */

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

/* What a path passes through, as seen from a base folder. */
struct trail {
    const char *base;
    unsigned links;
    time_t changed;
    bool is_hidden;
};

/* A folder's ctime also moves with each new entry. Moving the folder into place sets its parent's
 * ctime too, so the earlier of the two bounds that moment. */
static time_t folder_arrival(const char *resolved, const struct stat *folder)
{
    char above[PATH_MAX + sizeof "/.."];
    struct stat parent;
    snprintf(above, sizeof above, "%s/..", resolved);
    if (stat(above, &parent) == 0 && parent.st_ctime < folder->st_ctime)
        return parent.st_ctime;
    return folder->st_ctime;
}

static void note_step(struct trail *trail, const char *path, const struct stat *found)
{
    char resolved[PATH_MAX];
    if (!realpath(path, resolved))
        return;
    const bool is_within = path_is_within(trail->base, resolved);
    const bool is_on_the_way =
        path_is_within(resolved, trail->base) || strcmp(resolved, trail->base) == 0;
    const char *name = basename(path);
    if (name[0] == '.' && name[1] != '.' && name[1] != '\0' && !is_within && !is_on_the_way)
        trail->is_hidden = true;
    time_t changed = found->st_ctime;
    if (S_ISDIR(found->st_mode))
        changed = is_within ? folder_arrival(resolved, found) : 0;
    if (changed > trail->changed)
        trail->changed = changed;
}

/* The path of what a link names, with no link before that. */
static bool link_target(const char *link, char target[PATH_MAX])
{
    char text[PATH_MAX] = "", above[PATH_MAX], folder[PATH_MAX] = "";
    if (readlink(link, text, sizeof text - 1) < 0)
        return false;
    snprintf(above, sizeof above, "%.*s.", (int)(basename(link) - link), link);
    if (text[0] != '/' && !realpath(above, folder))
        return false;
    return snprintf(target, PATH_MAX, "%s/%s", folder, text) < PATH_MAX;
}

/* Notes each part of a path, and of each link's target. It cuts up the path. */
static void follow(struct trail *trail, char *path) /* NOLINT(misc-no-recursion): MAX_LINKS */
{
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        struct stat found;
        char target[PATH_MAX];
        *end = '\0';
        if (lstat(path, &found) != 0)
            continue;
        note_step(trail, path, &found);
        if (!S_ISLNK(found.st_mode))
            continue;
        if (++trail->links <= MAX_LINKS && link_target(path, target))
            follow(trail, target);
        else
            trail->is_hidden = true; /* for all that is known */
    }
}

static struct trail trail_of(const char *base, const char *path)
{
    struct trail trail = {.base = base};
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s", path);
    follow(&trail, parts);
    return trail;
}

bool leads_to_hidden(const char *home, const char *path)
{
    return trail_of(home, path).is_hidden;
}

time_t path_changed(const char *root, const char *path)
{
    return trail_of(root, path).changed + 1;
}
