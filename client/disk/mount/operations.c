/* An inode number says what it stands for, so nothing is kept for the inodes that the kernel knows.
 * Nothing ever changes, so the kernel may cache every answer for good. */
#include "client/disk/mount/operations.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "proto/program/log.h"

#define FOREVER_S DBL_MAX
#define PREFERRED_READ_BYTES (128 << 10) /* the kernel's read-ahead */
#define BLOCK_BYTES 4096
#define DOT_ENTRIES 2

/* Inodes */

/* A file is its number and the length of its path. A directory is its first file, and the length of
 * that file's path up to and including the directory's '/'. The root's length is 0. */
static fuse_ino_t inode_of(uint64_t number, size_t length)
{
    return FUSE_ROOT_ID + (length > 0 ? number * sizeof(struct file_path) + length : 0);
}

static uint64_t number_of(fuse_ino_t inode)
{
    return (inode - FUSE_ROOT_ID) / sizeof(struct file_path);
}

static struct file_path path_of(const struct folder *folder, fuse_ino_t inode)
{
    struct file_path path = folder_path(folder, number_of(inode));
    path.text[(inode - FUSE_ROOT_ID) % sizeof path] = '\0';
    return path;
}

static fuse_ino_t parent_of(const struct folder *folder, struct text directory)
{
    text_take_suffix(&directory, "/");
    while (directory.length > 0 && directory.data[directory.length - 1] != '/')
        directory.length--;
    return inode_of(folder_list_from(folder, directory), directory.length);
}

static bool describe(const struct file_system *system, fuse_ino_t inode,
                     struct fuse_entry_param *entry, struct error *error)
{
    const struct mount *mount = system->mount;
    struct folder_entry file;
    if (!folder_stat(mount->folder, number_of(inode), &file, error))
        return false;
    const bool is_file = inode == inode_of(number_of(inode), strlen(file.path.text));
    const uint64_t size = is_file ? file.size : 0;
    entry->ino = inode;
    entry->attr_timeout = entry->entry_timeout = FOREVER_S;
    entry->attr = (struct stat){
        .st_ino = inode,
        .st_mode = is_file ? S_IFREG | 0644 : S_IFDIR | 0755,
        .st_nlink = 1, /* for a directory, this says that its subdirectories are not counted */
        .st_uid = system->owner,
        .st_gid = system->group,
        .st_size = (off_t)size,
        .st_blksize = PREFERRED_READ_BYTES,
        .st_blocks = (blkcnt_t)((size + 511) / 512),
        .st_atim = mount->modified,
        .st_mtim = mount->modified,
        .st_ctim = mount->modified,
    };
    return true;
}

static void reply_failure(fuse_req_t request, fuse_ino_t inode, const struct error *error)
{
    const struct mount *mount = ((const struct file_system *)fuse_req_userdata(request))->mount;
    const struct path path = path_below(mount->directory, path_of(mount->folder, inode).text);
    log_message(&standard_error_log, "cannot read %.300s: %s", path.text, error->detail);
    fuse_reply_err(request, EIO);
}

/* 0 if the directory has no such name. */
static fuse_ino_t find_child(const struct folder *folder, fuse_ino_t parent, const char *name)
{
    const struct path path = path_below(path_of(folder, parent).text, name);
    uint64_t number = 0;
    struct error ignored;
    if (folder_find(folder, text_of(path.text), &number, &ignored))
        return inode_of(number, strlen(path.text));
    const struct path prefix = path_below(path.text, "");
    const struct folder_listing below =
        folder_list(folder, text_of(prefix.text), text_of(""), text_of(""));
    return below.first < below.end ? inode_of(below.first, strlen(prefix.text)) : 0;
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    const struct file_system *system = fuse_req_userdata(request);
    const fuse_ino_t inode = find_child(system->mount->folder, parent, name);
    struct fuse_entry_param entry = {.entry_timeout = FOREVER_S}; /* with inode 0: absent */
    struct error error;
    if (inode == 0 || describe(system, inode, &entry, &error))
        fuse_reply_entry(request, &entry);
    else
        reply_failure(request, inode, &error);
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)info;
    struct fuse_entry_param entry = {0};
    struct error error;
    if (describe(fuse_req_userdata(request), inode, &entry, &error))
        fuse_reply_attr(request, &entry.attr, FOREVER_S);
    else
        reply_failure(request, inode, &error);
}

/* Directories. An offset is 1 after ".", and later DOT_ENTRIES + the next file's number. */

struct page {
    fuse_req_t request;
    size_t (*add)(fuse_req_t, char *, size_t, const char *, const struct fuse_entry_param *, off_t);
    char *data;
    size_t length, capacity;
    bool is_full;
};

static bool add_entry(struct page *page, const char *name, fuse_ino_t inode, uint64_t next,
                      struct error *error)
{
    struct fuse_entry_param entry = {0};
    if (page->is_full)
        return true;
    if (!describe(fuse_req_userdata(page->request), inode, &entry, error))
        return false;
    const size_t left = page->capacity - page->length;
    const size_t needed =
        page->add(page->request, page->data + page->length, left, name, &entry, (off_t)next);
    page->is_full = needed > left;
    if (!page->is_full)
        page->length += needed;
    return true;
}

static bool fill_page(struct page *page, fuse_ino_t inode, uint64_t offset, struct error *error)
{
    const struct file_system *system = fuse_req_userdata(page->request);
    const struct folder *folder = system->mount->folder;
    const struct file_path path = path_of(folder, inode);
    const struct text prefix = text_of(path.text);
    if (offset < 1 && !add_entry(page, ".", inode, 1, error))
        return false;
    if (offset < 2 && !add_entry(page, "..", parent_of(folder, prefix), DOT_ENTRIES, error))
        return false;

    struct folder_listing listing = folder_list(folder, prefix, text_of("/"), text_of(""));
    if (offset > DOT_ENTRIES + listing.first)
        listing.first = min_u64(offset - DOT_ENTRIES, listing.end);
    for (struct listed_entry entry; !page->is_full && folder_list_next(&listing, &entry);) {
        const size_t length = strlen(entry.path.text);
        if (entry.is_prefix)
            entry.path.text[length - 1] = '\0';
        if (!add_entry(page, entry.path.text + prefix.length, inode_of(entry.first, length),
                       DOT_ENTRIES + entry.end, error))
            return false;
    }
    return true;
}

static void reply_page(struct page page, fuse_ino_t inode, off_t offset)
{
    struct error error;
    page.data = malloc(page.capacity);
    if (page.data ? fill_page(&page, inode, (uint64_t)offset, &error) : fail_memory(&error))
        fuse_reply_buf(page.request, page.data, page.length);
    else
        reply_failure(page.request, inode, &error);
    free(page.data);
}

static size_t add_name(fuse_req_t request, char *out, size_t capacity, const char *name,
                       const struct fuse_entry_param *entry, off_t next)
{
    return fuse_add_direntry(request, out, capacity, name, &entry->attr, next);
}

static void on_readdir(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    reply_page((struct page){.request = request, .add = add_name, .capacity = size}, inode, offset);
}

static void on_readdirplus(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    (void)info;
    reply_page((struct page){.request = request, .add = fuse_add_direntry_plus, .capacity = size},
               inode, offset);
}

static void on_opendir(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    info->keep_cache = info->cache_readdir = true;
    fuse_reply_open(request, info);
}

/* Files */

static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    const struct file_system *system = fuse_req_userdata(request);
    info->keep_cache = true;
    if (system->skips_open)
        fuse_reply_err(request, ENOSYS); /* which counts as a success, now and from now on */
    else
        fuse_reply_open(request, info);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    (void)info;
    struct file_system *system = fuse_req_userdata(request);
    const uint64_t number = number_of(inode);
    struct folder_entry file;
    struct error error;
    if (!folder_stat(system->mount->folder, number, &file, &error)) {
        reply_failure(request, inode, &error);
        return;
    }
    if ((uint64_t)offset >= file.size) {
        fuse_reply_buf(request, NULL, 0);
        return;
    }
    const size_t length = min_u64(size, file.size - (uint64_t)offset);
    char *data = malloc(length);
    if (data ? open_files_read(&system->files, number, (uint64_t)offset, length, data, &error)
             : fail_memory(&error))
        fuse_reply_buf(request, data, length);
    else
        reply_failure(request, inode, &error);
    free(data);
}

/* The whole file system */

static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
    (void)inode;
    const struct mount *mount = ((const struct file_system *)fuse_req_userdata(request))->mount;
    const struct statvfs totals = {
        .f_bsize = PREFERRED_READ_BYTES,
        .f_frsize = BLOCK_BYTES,
        .f_blocks = mount->bytes / BLOCK_BYTES + (mount->bytes % BLOCK_BYTES > 0),
        .f_files = mount->folder->file_count,
        .f_namemax = NAME_MAX,
    };
    fuse_reply_statfs(request, &totals);
}

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct file_system *system = data;
    system->skips_open = connection->capable & FUSE_CAP_NO_OPEN_SUPPORT;
    /* Asynchronous requests overtake each other. Each would then be a seek, which drops the
     * look-ahead, is slow for a sequence, and fails for MTGP32. */
    connection->want &= ~(unsigned)(FUSE_CAP_ASYNC_READ | FUSE_CAP_ASYNC_DIO);
}

const struct fuse_lowlevel_ops mount_operations = {
    .init = on_init,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .opendir = on_opendir,
    .readdir = on_readdir,
    .readdirplus = on_readdirplus,
    .open = on_open,
    .read = on_read,
    .statfs = on_statfs,
};
