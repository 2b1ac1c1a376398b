/* The life of a mount: the checks before it, libfuse's session, and the unmount. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/mount/operations.h"
#include "proto/program/log.h"

/* With auto_unmount, fusermount3 waits beside this process and unmounts even after a SIGKILL. */
#define OPTIONS "-oro,auto_unmount,fsname=tensorwell,subtype=tensorwell"
#define SPARE_THREADS 8 /* answer other requests while reads keep every core busy */

/* Only an empty directory is sure to hide none of the recipe's files. Reading a hidden one would
 * lead back into the mount. */
static bool check_directory(const char *path, struct error *error)
{
    DIR *listing = opendir(path);
    if (!listing && errno == ENOENT)
        return fail(error, STATUS_INVALID, "%.400s does not exist; make it with mkdir", path);
    if (!listing && errno == ENOTDIR)
        return fail(error, STATUS_INVALID, "%.400s is not a folder; give an empty folder", path);
    if (!listing && errno == ENOTCONN)
        return fail(error, STATUS_INVALID,
                    "%.400s is a mount whose program has ended; remove it with fusermount3 -u",
                    path);
    if (!listing)
        return fail_read(path, error);
    bool is_empty = true;
    for (const struct dirent *entry; is_empty && (entry = readdir(listing));)
        is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(listing);
    if (!is_empty)
        return fail(error, STATUS_INVALID,
                    "%.400s is not empty, and a mount would hide its files; give an empty folder, "
                    "or end an earlier mount there with fusermount3 -u",
                    path);
    return true;
}

static bool check_device(struct error *error)
{
    const int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        return true;
    }
    const char *remedy = errno == EACCES ? "ask an administrator to give it its usual mode, 0666"
                                         : "run `modprobe fuse` as root, or start a container with "
                                           "--device /dev/fuse --cap-add SYS_ADMIN";
    return fail(error, STATUS_UNAVAILABLE,
                "cannot open /dev/fuse: %s; %s. `tensorwell write` needs no FUSE", strerror(errno),
                remedy);
}

/* libfuse looks in a folder of its own, and then along PATH. */
static bool has_fusermount(void)
{
    const char *path = getenv("PATH");
    struct text rest = text_of(path ? path : "/bin:/usr/bin");
    for (struct text folder; text_split(&rest, ":", &folder);) {
        struct path program;
        snprintf(program.text, sizeof program.text, "%.*s/fusermount3", (int)folder.length,
                 folder.data);
        if (access(program.text, X_OK) == 0)
            return true;
    }
    return false;
}

/* fusermount3 has printed its own reason, if it ran. */
static bool fail_mount(const struct mount *mount, struct error *error)
{
    if (!has_fusermount())
        return fail(error, STATUS_UNAVAILABLE,
                    "cannot mount without the program fusermount3; install the package fuse3");
    return fail(error, STATUS_UNAVAILABLE,
                "cannot mount on %.400s; you must be able to write to that folder,%s and a "
                "container needs --cap-add SYS_ADMIN",
                mount->directory,
                mount->allows_others ? " --allow-other needs user_allow_other in /etc/fuse.conf,"
                                     : "");
}

/* Returns a negative errno on failure. libfuse starts threads as they are needed. */
static int loop(struct fuse_session *session, unsigned threads)
{
#if FUSE_VERSION < FUSE_MAKE_VERSION(3, 12)
    return fuse_session_loop_mt(session, &(struct fuse_loop_config){.max_idle_threads = threads});
#else
    struct fuse_loop_config *config = fuse_loop_cfg_create();
    if (!config)
        return -ENOMEM;
    fuse_loop_cfg_set_max_threads(config, threads);
    const int result = fuse_session_loop_mt(session, config);
    fuse_loop_cfg_destroy(config);
    return result;
#endif
}

static bool serve(struct fuse_session *session, const struct mount *mount, struct error *error)
{
    /* The unmount goes by this path, and the current directory may be renamed before then. */
    char resolved[PATH_MAX];
    if (!realpath(mount->directory, resolved))
        return fail_read(mount->directory, error);
    if (fuse_session_mount(session, resolved) != 0)
        return fail_mount(mount, error);
    fputs("mounted on ", stdout);
    print_plain(mount->directory);
    putchar('\n');
    fflush(stdout);
    const int result = loop(session, mount->engine->threads + SPARE_THREADS);
    fuse_session_unmount(session);
    return result >= 0 ||
           fail(error, STATUS_INTERNAL, "the mount has failed: %s", strerror(-result));
}

bool mount_run(const struct mount *mount, struct error *error)
{
    if (!check_directory(mount->directory, error) || !check_device(error))
        return false;
    struct file_system system = {
        .mount = mount,
        .owner = getuid(),
        .group = getgid(),
        .files = {.folder = mount->folder,
                  .engine = mount->engine,
                  .lock = PTHREAD_MUTEX_INITIALIZER},
    };
    char *words[] = {"tensorwell", mount->allows_others ? OPTIONS ",allow_other" : OPTIONS};
    struct fuse_args arguments = FUSE_ARGS_INIT(COUNT_OF(words), words);
    struct fuse_session *session =
        fuse_session_new(&arguments, &mount_operations, sizeof mount_operations, &system);
    fuse_opt_free_args(&arguments);
    if (!session)
        return fail_memory(error);
    const bool ok = fuse_set_signal_handlers(session) == 0
                        ? serve(session, mount, error)
                        : fail(error, STATUS_INTERNAL, "cannot handle signals");
    fuse_remove_signal_handlers(session);
    fuse_session_destroy(session);
    open_files_close(&system.files);
    return ok;
}
