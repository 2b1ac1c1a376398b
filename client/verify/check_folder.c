/* Checks a directory against a folder, and looks for extra files. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/verify/check.h"
#include "client/verify/duplicate_file.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

#define INDEX_NAME "model.safetensors.index.json"

struct extra_file_search {
    const struct tree *tree;
    struct duplicates *duplicates;
    struct findings *findings;
    struct stat manifest; /* it may lie among the files that it describes */
    bool has_extra_index;
};

static bool find_original(const struct extra_file_search *search, const char *path,
                          const struct stat *found, struct file_path *original)
{
    if (!S_ISREG(found->st_mode))
        return false;
    const int fd = openat(search->tree->fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool is_copy = duplicates_find(search->duplicates, &(struct disk_file){.fd = fd},
                                         (uint64_t)found->st_size, path, original);
    close(fd);
    return is_copy;
}

static void report_extra_file(void *context, const struct tree_entry *entry)
{
    struct extra_file_search *search = context;
    if (entry->kind == ENTRY_UNLISTED)
        file_unreadable(search->findings, *entry->path ? entry->path : ".", errno);
    if (entry->kind != ENTRY_EXTRA)
        return;
    struct stat found = {0};
    if (fstatat(search->tree->fd, entry->path, &found, 0) == 0 &&
        is_same_file(&found, &search->manifest))
        return;
    /* The root of a disk has this folder, which only root may list. */
    if (S_ISDIR(found.st_mode) && strcmp(entry->path, "lost+found") == 0)
        return;
    struct file_path original;
    struct fault fault = {.kind = "extra", .path = entry->path};
    if (find_original(search, entry->path, &found, &original))
        fault.original = original.text;
    findings_fault(search->findings, &fault, "the %s is extra: the manifest does not have it",
                   S_ISDIR(found.st_mode) ? "folder" : "file");
    if (strcmp(entry->path, INDEX_NAME) == 0)
        search->has_extra_index = true;
}

static bool enters_any(void *context, const char *path)
{
    (void)context;
    (void)path;
    return true;
}

static void report_extra_files(struct check *check, const struct tree *tree,
                               struct duplicates *duplicates)
{
    struct extra_file_search search = {
        .tree = tree, .duplicates = duplicates, .findings = &check->findings};
    char in_recipe[PATH_MAX];
    snprintf(in_recipe, sizeof in_recipe, "%s/" RECIPE_MANIFEST, check->manifest_path);
    if (stat(in_recipe, &search.manifest) != 0 && stat(check->manifest_path, &search.manifest) != 0)
        search.manifest = (struct stat){0};
    tree_walk(tree, &(struct tree_visitor){.visit = report_extra_file,
                                           .context = &search,
                                           .enters_extra = enters_any});
    if (search.has_extra_index && tree->folder->is_checkpoint)
        findings_fault(&check->findings, &(struct fault){.kind = "hint", .path = INDEX_NAME},
                       "the manifest has no shard_size; to check the shards that this index names, "
                       "give it in place of the folder");
}

static bool check_tree(struct check *check, const struct tree *tree, struct error *error)
{
    struct findings *findings = &check->findings;
    struct duplicates *duplicates = duplicates_create(tree->folder, &check->engine);
    if (!duplicates)
        return fail_memory(error);
    const bool ok = compare_files(check, tree, duplicates, error);
    if (ok)
        report_extra_files(check, tree, duplicates);
    duplicates_destroy(duplicates);
    if (ok && findings->unreadable > 0)
        return fail(error, STATUS_NOT_FOUND, "cannot read %" PRIu64 " of the files in %.400s",
                    findings->unreadable, tree->name);
    return ok;
}

static bool check_usage(const struct check *check, struct error *error)
{
    const char *option = NULL;
    if (check->tolerance.is_set)
        option = "--atol and --rtol do";
    else if (check->like_path)
        option = "--like does";
    else if (check->is_shard)
        option = "--shard does";
    if (option)
        return fail(error, STATUS_INVALID,
                    "%s not apply to a folder, whose files are compared byte for byte; give a "
                    "safetensors file or an index instead",
                    option);
    return true;
}

bool check_folder(struct check *check, const char *directory, struct error *error)
{
    if (!check_usage(check, error))
        return false;
    struct tree tree = {.name = directory,
                        .follows_links = true,
                        .fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (tree.fd < 0)
        return fail_read(directory, error);
    struct folder *folder = folder_load(check->manifest_path, &warning_log, error);
    tree.folder = folder;
    const bool ok = folder && node_files(check->node, folder, &tree.files, error) &&
                    check_tree(check, &tree, error);
    folder_destroy(folder);
    close(tree.fd);
    return ok;
}
