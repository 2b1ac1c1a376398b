#include "client/cli/room.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* In floating point, since a dataset's bytes may pass 2^64. */
struct need {
    const struct tree *tree;
    double bytes, files;
};

/* Of the directory, or of the nearest above it that exists. */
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

/* A file that is there is either kept, or gives its room back when it is replaced. */
static void deduct_file(void *context, const struct tree_entry *entry)
{
    struct need *need = context;
    struct stat found;
    if (entry->kind != ENTRY_OWN || fstatat(need->tree->fd, entry->path, &found, 0) != 0)
        return;
    need->bytes -= (double)found.st_size;
    need->files--;
}

bool check_room(const struct tree *tree, enum old_files old_files, struct error *error)
{
    struct statvfs disk;
    /* Some file systems do not count their blocks, and some not their files. */
    if (!find_disk(tree->name, &disk) || disk.f_blocks == 0)
        return true;
    const double free_bytes =
        (double)disk.f_frsize * (double)(geteuid() == 0 ? disk.f_bfree : disk.f_bavail);
    const double free_files = disk.f_files == 0 ? (double)UINT64_MAX : (double)disk.f_favail;
    const struct share *share = &tree->share;
    struct need need = {
        .tree = tree, .bytes = (double)share->bytes, .files = (double)(share->end - share->first)};
    if (old_files != OLD_FILES_NONE && (need.bytes > free_bytes || need.files > free_files))
        tree_walk(tree, &(struct tree_visitor){.visit = deduct_file, .context = &need});
    /* An old file stays until the new one is whole. */
    if (old_files == OLD_FILES_REPLACED && need.bytes < (double)share->largest_file)
        need.bytes = (double)share->largest_file;
    if (need.bytes > free_bytes)
        return fail(error, STATUS_INTERNAL,
                    "cannot write %.400s: not enough space: the files need %.4g GB, and the disk "
                    "has %.4g GB free; --overcommit tries anyway",
                    tree->name, need.bytes * 1e-9, free_bytes * 1e-9);
    if (need.files > free_files)
        return fail(error, STATUS_INTERNAL,
                    "cannot write %.400s: not enough space: there are %.0f files to make, and the "
                    "disk has inodes for %.0f; --overcommit tries anyway",
                    tree->name, need.files, free_files);
    return true;
}
