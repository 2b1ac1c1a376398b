/* The hidden names of unfinished files, and the removal of those that killed runs left behind. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "client/disk/writer/old_files.h"
#include "proto/program/log.h"

#define PREFIX ".tensorwell-"
#define DIGITS 16
#define HEAD_LENGTH (sizeof PREFIX - 1 + DIGITS + 1)

struct path temporary_name(const char *path, uint64_t number)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, PREFIX "%0*" PRIx64 "-%.*s", DIGITS, number,
             (int)(NAME_MAX - HEAD_LENGTH), basename(path));
    return path_beside(path, name);
}

static bool is_temporary_name(const char *name)
{
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
           strspn(name + strlen(PREFIX), "0123456789abcdef") == DIGITS &&
           name[HEAD_LENGTH - 1] == '-';
}

/* `path` is the final name, or only its start if `is_cut`. */
static bool was_for_this_job(const struct write_job *job, const struct families *families,
                             const char *path, bool is_cut)
{
    const struct folder *folder = job->tree.folder;
    const uint64_t number = folder_list_from(folder, text_of(path));
    if (number < folder->file_count &&
        strncmp(folder_path(folder, number).text, path, strlen(path) + (is_cut ? 0 : 1)) == 0)
        return file_range_has(&job->tree.files, number);
    if (job->scope == SCOPE_FOLDER)
        return is_generated_name(path);
    return families_have(families, family_of(path));
}

/* A job of one file locks its temporary file before the first byte, so that several jobs may
 * make the same file. */
static bool is_in_use(const struct write_job *job, const char *path)
{
    struct stat found;
    const int fd = openat(job->tree.fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool may_be_unlocked_yet =
        job->scope == SCOPE_FILE && fstat(fd, &found) == 0 && found.st_size == 0;
    const bool is_used =
        may_be_unlocked_yet || (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK);
    close(fd);
    return is_used;
}

void remove_if_leftover(const struct write_job *job, const struct families *families,
                        const char *path)
{
    const struct tree *tree = &job->tree;
    const char *name = basename(path);
    if (!is_temporary_name(name))
        return;
    const struct path final = path_beside(path, name + HEAD_LENGTH);
    if (!was_for_this_job(job, families, final.text, strlen(name) == NAME_MAX) ||
        is_in_use(job, path))
        return;
    if (unlinkat(tree->fd, path, 0) == 0)
        tree_remove_empty(tree, path);
    else if (errno != ENOENT)
        log_message(&warning_log, "cannot remove %s: %s", tree_path(tree, path).text,
                    strerror(errno));
}
