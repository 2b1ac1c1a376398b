/* The answers to the kernel's requests. */
#pragma once

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include "client/disk/mount/mount.h"
#include "client/disk/mount/open_files.h"

/* The user data of a session with these operations. */
struct file_system {
    const struct mount *mount;
    uid_t owner;
    gid_t group;
    bool skips_open; /* the kernel can open and close files without asking */
    struct open_files files;
};

extern const struct fuse_lowlevel_ops mount_operations;
