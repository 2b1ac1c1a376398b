#include "client/disk/input.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/io.h"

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
    if (!path || (is_dash(path) ? fstat(STDIN_FILENO, &found) : stat(path, &found)) != 0)
        return true;
    return add_inode(&found, error) && (!S_ISDIR(found.st_mode) || add_recipe_files(path, error));
}

bool inputs_add_manifest(const char *path, const char **subfolders, struct error *error)
{
    for (; subfolders && *subfolders && is_folder(path); subfolders++)
        if (!inputs_add(path_below(path, *subfolders).text, error))
            return false;
    return inputs_add(path, error);
}

bool fail_input(const char *name, struct error *error)
{
    return fail(error, STATUS_INVALID,
                "%.400s is an input of this command, and would be lost; write to another place",
                name);
}

/* `out` already has *got bytes from the input's position. Reads the rest, and adds to *got. */
static bool read_more(struct input *input, char *out, size_t length, size_t *got,
                      struct error *error)
{
    const uint64_t offset = input->start + input->position + *got;
    const ssize_t more = input->is_seekable
                             ? disk_file_read(&input->file, out + *got, length - *got, offset)
                             : read_fully(input->file.fd, out + *got, length - *got, IO_SEQUENTIAL);
    if (more < 0)
        return fail_read(input->name, error);
    *got += (size_t)more;
    return true;
}

bool input_open(struct input *input, const char *path, enum input_mode mode, struct error *error)
{
    if (is_dash(path))
        *input = (struct input){.name = "standard input", .file.fd = STDIN_FILENO};
    else
        *input = (struct input){.name = path, .file.fd = open(path, O_RDONLY | O_CLOEXEC)};
    const int fd = input->file.fd;
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return fail_read(input->name, error);
    const off_t start = S_ISREG(file.st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
    if (start >= 0 && start < file.st_size) {
        input->is_seekable = true;
        input->start = (uint64_t)start;
        input->size = (uint64_t)(file.st_size - start);
    }
    if (mode == FROM_STORAGE && (input->is_seekable || S_ISBLK(file.st_mode)))
        disk_file_bypass_cache(&input->file, &file);
    return inputs_add(path, error) &&
           read_more(input, input->prefix, sizeof input->prefix, &input->prefix_length, error);
}

bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error)
{
    *got = 0;
    if (input->position < input->prefix_length) {
        *got = min_u64(length, input->prefix_length - input->position);
        memcpy(out, input->prefix + input->position, *got);
    }
    const bool ok = read_more(input, out, length, got, error);
    input->position += *got;
    return ok;
}

bool input_skip(struct input *input, uint64_t length, struct error *error)
{
    char ignored[65536];
    if (input->is_seekable && input->position < input->size) {
        const uint64_t step = min_u64(length, input->size - input->position);
        input->position += step;
        length -= step;
    }
    while (length > 0) {
        size_t got = 0;
        if (!input_read(input, ignored, min_u64(length, sizeof ignored), &got, error))
            return false;
        if (got == 0)
            break;
        length -= got;
    }
    return true;
}

bool input_read_header(struct input *input, enum format format, struct error *error)
{
    size_t length = 0, got = 0;
    if (!stored_header_length(format, (struct text){input->prefix, input->prefix_length}, &length,
                              error))
        return false;
    char *header = malloc(length);
    if (!header)
        return fail_memory(error);
    input->header = (struct text){header, length};
    if (!input_read(input, header, length, &got, error))
        return false;
    if (got < length)
        return fail(error, STATUS_INVALID, "the %s header is damaged: the file ends inside it",
                    formats[format].name);
    return format != FORMAT_SAFETENSORS || safetensors_list(input->header, &input->list, error);
}

void input_close(struct input *input)
{
    if (input->name && input->file.fd >= 0)
        close(input->file.fd);
    safetensors_list_free(&input->list);
    free((char *)input->header.data);
    *input = (struct input){0};
}
