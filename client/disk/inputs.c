#include "client/disk/inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct inode {
    uint64_t device, number;
};

static void *inodes; /* a tree of tsearch's */

static int compare_inodes(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct inode));
}

bool inputs_include(const struct stat *file)
{
    return tfind(&(struct inode){file->st_dev, file->st_ino}, &inodes, compare_inodes) != NULL;
}

static bool add_inode(const struct stat *file, struct error *error)
{
    if (inputs_include(file))
        return true;
    struct inode *inode = malloc(sizeof *inode);
    if (!inode)
        return fail_memory(error);
    *inode = (struct inode){file->st_dev, file->st_ino};
    if (tsearch(inode, &inodes, compare_inodes))
        return true;
    free(inode);
    return fail_memory(error);
}

static bool add_recipe_files(const char *path, struct error *error)
{
    DIR *listing = opendir(path);
    if (!listing)
        return true;
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        struct stat file;
        if (fstatat(dirfd(listing), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode))
            ok = add_inode(&file, error);
    }
    closedir(listing);
    return ok;
}

bool inputs_add(const char *path, struct error *error)
{
    struct stat found;
    if (!path || (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &found) : stat(path, &found)) != 0)
        return true;
    return add_inode(&found, error) && (!S_ISDIR(found.st_mode) || add_recipe_files(path, error));
}

bool fail_input(const char *name, struct error *error)
{
    return fail(error, STATUS_INVALID,
                "%.400s is an input of this command, and would be lost; write to another place",
                name);
}
