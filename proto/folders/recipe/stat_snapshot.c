#include "proto/folders/recipe/stat_snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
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

/* It has no padding, so memcmp compares two. */
struct stamp {
    int64_t cause; /* errno, or 0 if the rest is known */
    uint64_t device, inode, size;
    int64_t modified_s, modified_ns;
    int64_t changed_s, changed_ns; /* which, unlike the time of modification, nobody can set back */
};

struct watched_path {
    char *path;
    struct stamp stamp;
};

/* A network file system has to ask its server, as it would for an open. */
static struct stamp stamp_at(int fd, const char *path, int flags)
{
    struct statx found;
    if (statx(fd, path, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) != 0)
        return (struct stamp){.cause = errno};
    return (struct stamp){
        .device = (uint64_t)found.stx_dev_major << 32 | found.stx_dev_minor,
        .inode = found.stx_ino,
        .size = found.stx_size,
        .modified_s = found.stx_mtime.tv_sec,
        .modified_ns = found.stx_mtime.tv_nsec,
        .changed_s = found.stx_ctime.tv_sec,
        .changed_ns = found.stx_ctime.tv_nsec,
    };
}

static bool is_at_rest(const struct stamp *stamp, struct timespec now)
{
    const double age =
        (double)(now.tv_sec - stamp->changed_s) + 1e-9 * (double)(now.tv_nsec - stamp->changed_ns);
    const double tick = stamp->changed_ns == 0 ? COARSE_TICK_S : FINE_TICK_S;
    const uint64_t written = stamp->size < MAX_WRITE_BYTES ? stamp->size : MAX_WRITE_BYTES;
    return stamp->cause == 0 && age > tick + (double)written / WRITE_BYTES_PER_S;
}

static bool add(struct stat_snapshot *watch, const char *path, struct stamp stamp,
                struct error *error)
{
    if (watch->count == watch->capacity) {
        const size_t capacity = 2 * watch->capacity + 4;
        struct watched_path *paths = reallocarray(watch->paths, capacity, sizeof *paths);
        if (!paths)
            return fail_memory(error);
        watch->paths = paths;
        watch->capacity = capacity;
    }
    char *copy = strdup(path);
    if (!copy)
        return fail_memory(error);
    watch->paths[watch->count++] = (struct watched_path){.path = copy, .stamp = stamp};
    watch->held_bytes += sizeof *watch->paths + strlen(path);
    return true;
}

bool stat_snapshot_add_opened(struct stat_snapshot *watch, const char *path, int fd,
                              struct error *error)
{
    if (!watch)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct stamp stamp = stamp_at(fd, "", AT_EMPTY_PATH);
    if (!is_at_rest(&stamp, now))
        watch->is_unsure = true;
    if (watch->count == 0 || strcmp(watch->paths[watch->count - 1].path, path) != 0)
        return add(watch, path, stamp, error);
    watch->paths[watch->count - 1].stamp = stamp;
    return true;
}

bool stat_snapshot_add_path(struct stat_snapshot *watch, const char *path, struct error *error)
{
    if (!watch)
        return true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const struct stamp stamp = stamp_at(AT_FDCWD, path, 0);
    if (stamp.cause == 0 && !is_at_rest(&stamp, now))
        watch->is_unsure = true;
    return add(watch, path, stamp, error);
}

bool stat_snapshot_is_current(const struct stat_snapshot *watch)
{
    if (watch->is_unsure)
        return false;
    for (size_t k = 0; k < watch->count; k++) {
        const struct stamp now = stamp_at(AT_FDCWD, watch->paths[k].path, 0);
        if (memcmp(&now, &watch->paths[k].stamp, sizeof now) != 0)
            return false;
    }
    return true;
}

void stat_snapshot_free(struct stat_snapshot *watch)
{
    for (size_t k = 0; k < watch->count; k++)
        free(watch->paths[k].path);
    free(watch->paths);
    *watch = (struct stat_snapshot){0};
}
