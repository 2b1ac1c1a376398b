#include "client/disk/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/spec/text.h"

/* A long name is cut, so that the cause still fits. */
bool fail_write(const char *name, struct error *error)
{
    return fail(error, STATUS_INTERNAL, "cannot write %.400s: %s", name, strerror(errno));
}

bool fail_read(const char *name, struct error *error)
{
    return fail(error, STATUS_NOT_FOUND, "cannot read %.400s: %s", name, strerror(errno));
}

bool is_dash(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

bool is_folder(const char *path)
{
    struct stat found;
    return !is_dash(path) && stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

enum format format_of_path(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    for (enum format format = 0; dot && format < FORMAT_COUNT; format++)
        if (text_names(text_of(dot + 1), formats[format].name, formats[format].extensions))
            return format;
    return FORMAT_COUNT;
}

struct path path_beside(const char *path, const char *name)
{
    struct path beside;
    snprintf(beside.text, sizeof beside.text, "%.*s%s", (int)(basename(path) - path), path, name);
    return beside;
}

struct path path_below(const char *folder, const char *path)
{
    const int cause = errno;
    struct path joined;
    snprintf(joined.text, sizeof joined.text, "%s%s%s", folder, *basename(folder) ? "/" : "", path);
    errno = cause;
    return joined;
}

struct path folder_of(const char *path)
{
    return path_beside(path, strchr(path, '/') ? "" : "./");
}

mode_t widest_mode(const char *recipe, const char *path)
{
    struct stat source;
    if (!recipe || stat(path_below(recipe, path).text, &source) != 0)
        return 0777;
    mode_t mode = (source.st_mode & 0077) | 0700 | (source.st_mode & 0044) >> 1;
    struct path above = path_below(recipe, path);
    char *below = above.text + strlen(path_below(recipe, "").text);
    for (char *slash; (slash = strrchr(below, '/'));) {
        *slash = '\0';
        if (stat(above.text, &source) == 0)
            mode &= 0700 | (source.st_mode & S_IXGRP ? S_IRWXG : 0) |
                    (source.st_mode & S_IXOTH ? S_IRWXO : 0);
    }
    return mode;
}

bool make_folders_of(int directory, const char *path, const char *recipe)
{
    struct path folder = folder_of(path);
    for (char *slash = folder.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdirat(directory, folder.text, widest_mode(recipe, folder.text)) != 0 &&
            errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

bool sync_folder_of(const char *path, struct error *error)
{
    const struct path folder = folder_of(path);
    const int fd = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) /* a folder may be writable but not readable */
        return errno == EACCES || fail_write(folder.text, error);
    /* EINVAL means that the file system does not sync folders. */
    const bool ok = fsync(fd) == 0 || errno == EINVAL || fail_write(folder.text, error);
    close(fd);
    return ok;
}
