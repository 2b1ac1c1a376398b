#include "proto/folders/recipe/stat_snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* How long after a change the file's times are trusted. They are set as a write begins, by a clock
 * whose tick is some milliseconds, or up to two seconds where they have no fractions. */
#define FINE_TICK_S 0.1
#define COARSE_TICK_S 3.0
#define WRITE_BYTES_PER_S 50e6
#define MAX_WRITE_BYTES ((uint64_t)1 << 31) /* of one call, on Linux */

struct snapshot_path {
    char *path;
    struct file_stat seen;
};

/* A network file system has to ask its server, as it would for an open. */
static struct file_stat stat_at(int fd, const char *path, int flags)
{
    struct statx found;
    if (statx(fd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) != 0)
        return (struct file_stat){.cause = errno};
    return (struct file_stat){
        .device = (uint64_t)found.stx_dev_major << 32 | found.stx_dev_minor,
        .inode = found.stx_ino,
        .size = found.stx_size,
        .links = found.stx_nlink,
        .modified_s = found.stx_mtime.tv_sec,
        .modified_ns = found.stx_mtime.tv_nsec,
        .changed_s = found.stx_ctime.tv_sec,
        .changed_ns = found.stx_ctime.tv_nsec,
    };
}

struct file_stat file_stat_of(int fd)
{
    return stat_at(fd, "", AT_EMPTY_PATH);
}

bool file_is_unchanged(int fd, const struct file_stat *seen)
{
    struct file_stat now = file_stat_of(fd);
    /* Unlinking the file, or renaming over it, changes its ctime but not its bytes. */
    if (now.links < seen->links) {
        now.links = seen->links;
        now.changed_s = seen->changed_s;
        now.changed_ns = seen->changed_ns;
    }
    return memcmp(&now, seen, sizeof now) == 0;
}

static bool is_at_rest(const struct file_stat *seen, struct timespec now)
{
    const double age =
        (double)(now.tv_sec - seen->changed_s) + 1e-9 * (double)(now.tv_nsec - seen->changed_ns);
    const double tick = seen->changed_ns == 0 ? COARSE_TICK_S : FINE_TICK_S;
    const uint64_t written = seen->size < MAX_WRITE_BYTES ? seen->size : MAX_WRITE_BYTES;
    return seen->cause == 0 && age > tick + (double)written / WRITE_BYTES_PER_S;
}

static bool add(struct stat_snapshot *snapshot, const char *path, struct file_stat seen,
                struct error *error)
{
    if (snapshot->count == snapshot->capacity) {
        const size_t capacity = 2 * snapshot->capacity + 4;
        struct snapshot_path *paths = reallocarray(snapshot->paths, capacity, sizeof *paths);
        if (!paths)
            return fail_memory(error);
        snapshot->paths = paths;
        snapshot->capacity = capacity;
    }
    char *copy = strdup(path);
    if (!copy)
        return fail_memory(error);
    snapshot->paths[snapshot->count++] = (struct snapshot_path){.path = copy, .seen = seen};
    snapshot->held_bytes += sizeof *snapshot->paths + strlen(path);
    return true;
}

bool stat_snapshot_add_opened(struct stat_snapshot *snapshot, const char *path, int fd,
                              struct error *error)
{
    if (!snapshot)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct file_stat seen = file_stat_of(fd);
    if (!is_at_rest(&seen, now))
        snapshot->is_unsure = true;
    if (snapshot->count == 0 || strcmp(snapshot->paths[snapshot->count - 1].path, path) != 0)
        return add(snapshot, path, seen, error);
    snapshot->paths[snapshot->count - 1].seen = seen;
    return true;
}

bool stat_snapshot_add_path(struct stat_snapshot *snapshot, const char *path, struct error *error)
{
    if (!snapshot)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct file_stat seen = stat_at(AT_FDCWD, path, 0);
    if (seen.cause == 0 && !is_at_rest(&seen, now))
        snapshot->is_unsure = true;
    return add(snapshot, path, seen, error);
}

bool stat_snapshot_is_current(const struct stat_snapshot *snapshot)
{
    if (snapshot->is_unsure)
        return false;
    for (size_t k = 0; k < snapshot->count; k++) {
        const struct file_stat now = stat_at(AT_FDCWD, snapshot->paths[k].path, 0);
        if (memcmp(&now, &snapshot->paths[k].seen, sizeof now) != 0)
            return false;
    }
    return true;
}

void stat_snapshot_free(struct stat_snapshot *snapshot)
{
    for (size_t k = 0; k < snapshot->count; k++)
        free(snapshot->paths[k].path);
    free(snapshot->paths);
    *snapshot = (struct stat_snapshot){0};
}
