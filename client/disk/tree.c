#include "client/disk/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/formats/tensor_file.h"

static struct file_path single_path(const struct folder *folder, uint64_t number)
{
    (void)number;
    return ((const struct single_folder *)folder)->entry.path;
}

static bool single_size(const struct folder *folder, uint64_t number, uint64_t *size,
                        struct error *error)
{
    (void)number;
    (void)error;
    *size = ((const struct single_folder *)folder)->entry.size;
    return true;
}

static struct file *single_open(const struct folder *folder, uint64_t number, struct engine *engine,
                                struct error *error)
{
    static const struct request raw = {.format = FORMAT_RAW};
    (void)number;
    return tensor_file(&raw, ((const struct single_folder *)folder)->plan, engine, error);
}

struct single_folder single_folder(const char *name, uint64_t size, const struct plan *plan)
{
    static const struct folder_kind kind = {
        .path = single_path, .size = single_size, .open = single_open};
    struct single_folder single = {
        .folder = {.kind = &kind, .file_count = 1, .is_checkpoint = true},
        .entry.size = size,
        .plan = plan,
    };
    snprintf(single.entry.path.text, sizeof single.entry.path.text, "%s", name);
    return single;
}

struct path tree_path(const struct tree *tree, const char *path)
{
    return path_below(tree->name, path);
}

bool tree_fail_write(const struct tree *tree, const char *path, struct error *error)
{
    return fail_write(tree_path(tree, path).text, error);
}

struct file_range tree_files_in(const struct tree *tree, struct text directory)
{
    struct path prefix;
    snprintf(prefix.text, sizeof prefix.text, "%.*s/", (int)directory.length, directory.data);
    const struct folder_listing listing =
        folder_list(tree->folder, text_of(prefix.text), text_of(""), text_of(""));
    return (struct file_range){.first = listing.first, .end = listing.end};
}

bool tree_has_directory(const struct tree *tree, const char *directory)
{
    const struct file_range files = tree_files_in(tree, text_of(directory));
    return files.first < files.end;
}

void tree_remove_empty(const struct tree *tree, const char *path)
{
    struct path directory;
    snprintf(directory.text, sizeof directory.text, "%s", path);
    for (char *slash; (slash = strrchr(directory.text, '/'));) {
        *slash = '\0';
        if (tree_has_directory(tree, directory.text) ||
            unlinkat(tree->fd, directory.text, AT_REMOVEDIR) != 0)
            return;
    }
}

struct walk {
    const struct tree *tree;
    const struct tree_visitor *visitor;
    char path[PATH_MAX];
    uint64_t likely; /* the file after the last one met, which usually saves a search */
};

static void visit(const struct walk *walk, struct tree_entry entry)
{
    entry.path = walk->path;
    walk->visitor->visit(walk->visitor->context, &entry);
}

static bool find_file(struct walk *walk, uint64_t *number)
{
    const struct folder *folder = walk->tree->folder;
    struct error ignored;
    *number = walk->likely;
    const bool is_likely =
        *number < folder->file_count && strcmp(folder_path(folder, *number).text, walk->path) == 0;
    if (!is_likely && !folder_find(folder, text_of(walk->path), number, &ignored))
        return false;
    walk->likely = *number + 1;
    return true;
}

static bool is_directory(const struct walk *walk, int flags)
{
    struct stat found;
    return fstatat(walk->tree->fd, walk->path, &found, flags) == 0 && S_ISDIR(found.st_mode);
}

static int compare_names(const struct dirent **left, const struct dirent **right)
{
    return strcmp((*left)->d_name, (*right)->d_name);
}

static bool walk_directory(struct walk *walk);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long */
static void walk_entry(struct walk *walk)
{
    const struct tree *tree = walk->tree;
    uint64_t number = 0;
    if (find_file(walk, &number)) {
        if (file_range_has(&tree->files, number))
            visit(walk, (struct tree_entry){.kind = ENTRY_OWN, .number = number});
        return;
    }
    const struct file_range files = tree_files_in(tree, text_of(walk->path));
    const uint64_t first = files.first, end = files.end;
    if (first < end && is_directory(walk, tree->follows_links ? 0 : AT_SYMLINK_NOFOLLOW)) {
        const bool has_own = first < tree->files.end && end > tree->files.first &&
                             tree->files.first < tree->files.end;
        if (has_own)
            visit(walk, (struct tree_entry){.kind = ENTRY_DIRECTORY});
        if (has_own && !walk_directory(walk))
            visit(walk, (struct tree_entry){.kind = ENTRY_UNLISTED});
        return;
    }
    const bool enters =
        walk->visitor->enters_extra &&
        walk->visitor->enters_extra(walk->visitor->context, walk->path) &&
        is_directory(walk, walk->visitor->enters_extra_links ? 0 : AT_SYMLINK_NOFOLLOW);
    if (!enters || !walk_directory(walk))
        visit(walk, (struct tree_entry){.kind = ENTRY_EXTRA});
}

/* Lists walk->path, and leaves it as it was. False, with errno, if it cannot. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool walk_directory(struct walk *walk)
{
    const size_t length = strlen(walk->path);
    if (length + NAME_MAX + 2 > sizeof walk->path) {
        errno = ENAMETOOLONG;
        return false;
    }
    struct dirent **entries = NULL;
    const int count =
        scandirat(walk->tree->fd, length > 0 ? walk->path : ".", &entries, NULL, compare_names);
    for (int k = 0; k < count; k++) {
        const char *name = entries[k]->d_name;
        stpcpy(stpcpy(walk->path + length, length > 0 ? "/" : ""), name);
        if (name[0] == '.')
            visit(walk, (struct tree_entry){.kind = ENTRY_HIDDEN});
        else
            walk_entry(walk);
        free(entries[k]);
    }
    free((void *)entries);
    walk->path[length] = '\0';
    return count >= 0;
}

void tree_walk(const struct tree *tree, const struct tree_visitor *visitor)
{
    struct walk walk = {.tree = tree, .visitor = visitor};
    if (!walk_directory(&walk))
        visit(&walk, (struct tree_entry){.kind = ENTRY_UNLISTED});
}
