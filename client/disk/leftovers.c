#include "client/disk/leftovers.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/program/log.h"

static bool was_for_this_job(const struct write_job *job, const struct families *families,
                             const char *path, bool is_cut)
{
    const struct folder *folder = job->tree.folder;
    const uint64_t number = folder_list_from(folder, text_of(path));
    if (number < folder->file_count && strncmp(folder->kind->path(folder, number).text, path,
                                               strlen(path) + (is_cut ? 0 : 1)) == 0)
        return share_has(&job->tree.share, number);
    if (job->scope == SCOPE_FOLDER)
        return is_generated_name(path);
    return families_have(families, family_of(path));
}

/* A job of one file locks it before the first byte, so that several may make the same file. */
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
    struct tree_path final;
    bool is_cut = false;
    if (!final_name(path, &final, &is_cut) ||
        !was_for_this_job(job, families, final.text, is_cut) || is_in_use(job, path))
        return;
    if (unlinkat(tree->fd, path, 0) == 0)
        tree_remove_empty(tree, path);
    else if (errno != ENOENT)
        log_message(&warning_log, "cannot remove %s: %s", tree_path(tree, path).text,
                    strerror(errno));
}
