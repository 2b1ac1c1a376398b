#include "client/disk/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/disk/destination.h"

struct tree_path tree_path(const struct tree *tree, const char *path)
{
    const int cause = errno;
    struct tree_path whole;
    snprintf(whole.text, sizeof whole.text, "%s%s%s", tree->name, *basename(tree->name) ? "/" : "",
             path);
    errno = cause;
    return whole;
}

bool tree_fail_write(const struct tree *tree, const char *path, struct error *error)
{
    return fail_write(tree_path(tree, path).text, error);
}

/* Only its `first` and `end` may be used. */
static struct folder_listing files_in(const struct tree *tree, struct text directory)
{
    struct tree_path prefix;
    snprintf(prefix.text, sizeof prefix.text, "%.*s/", (int)directory.length, directory.data);
    return folder_list(tree->folder, text_of(prefix.text), text_of(""), text_of(""));
}

uint64_t tree_end_of(const struct tree *tree, struct text directory)
{
    return files_in(tree, directory).end;
}

bool tree_has_directory(const struct tree *tree, const char *directory)
{
    const struct folder_listing files = files_in(tree, text_of(directory));
    return files.first < files.end;
}

void tree_remove_empty(const struct tree *tree, const char *path)
{
    struct tree_path directory;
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
    uint64_t likely; /* the file after the last one met, which mostly saves a search */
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
        if (share_has(&tree->share, number))
            visit(walk, (struct tree_entry){.kind = ENTRY_OWN, .number = number});
        return;
    }
    const struct folder_listing files = files_in(tree, text_of(walk->path));
    const uint64_t first = files.first, end = files.end;
    if (first < end && is_directory(walk, tree->follows_links ? 0 : AT_SYMLINK_NOFOLLOW)) {
        const bool has_own = first < tree->share.end && end > tree->share.first &&
                             tree->share.first < tree->share.end;
        if (has_own && !walk_directory(walk))
            visit(walk, (struct tree_entry){.kind = ENTRY_UNLISTED});
        return;
    }
    const bool enters =
        walk->visitor->enters_stray && walk->visitor->enters_stray(walk->path) &&
        is_directory(walk, walk->visitor->enters_stray_links ? 0 : AT_SYMLINK_NOFOLLOW);
    if (!enters || !walk_directory(walk))
        visit(walk, (struct tree_entry){.kind = ENTRY_STRAY});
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
