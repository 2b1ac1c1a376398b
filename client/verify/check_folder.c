#include "client/verify/check_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/local_engine.h"
#include "client/disk/destination.h"
#include "client/verify/check_files.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

#define INDEX_NAME "model.safetensors.index.json"
/* Even on fewer cores, so that some threads compute while others wait for the disk. */
#define MIN_READERS 4

struct stray_search {
    const struct tree *tree;
    struct lookalikes *lookalikes;
    struct findings *findings;
    struct stat manifest; /* it may lie among the files that it describes */
    bool has_stray_index;
};

static bool find_original(const struct stray_search *search, const char *path,
                          const struct stat *found, struct file_path *original)
{
    if (!S_ISREG(found->st_mode))
        return false;
    const int fd = openat(search->tree->fd, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool is_copy =
        lookalikes_find(search->lookalikes, fd, (uint64_t)found->st_size, path, original);
    close(fd);
    return is_copy;
}

static void report_stray(void *context, const struct tree_entry *entry)
{
    struct stray_search *search = context;
    if (entry->kind == ENTRY_UNLISTED)
        file_unreadable(search->findings, *entry->path ? entry->path : ".", errno);
    if (entry->kind != ENTRY_STRAY)
        return;
    struct stat found = {0};
    if (fstatat(search->tree->fd, entry->path, &found, 0) == 0 &&
        is_same_file(&found, &search->manifest))
        return;
    /* The top of a disk has this, and only root may look into it. */
    if (S_ISDIR(found.st_mode) && strcmp(entry->path, "lost+found") == 0)
        return;
    struct file_path original;
    struct file_fault fault = {.kind = "extra", .path = entry->path};
    if (find_original(search, entry->path, &found, &original))
        fault.original = original.text;
    file_mismatch(search->findings, &fault, "the %s is extra: the manifest does not have it",
                  S_ISDIR(found.st_mode) ? "folder" : "file");
    if (strcmp(entry->path, INDEX_NAME) == 0)
        search->has_stray_index = true;
}

static bool enters_any(const char *path)
{
    (void)path;
    return true;
}

static void report_strays(struct check *check, const struct tree *tree,
                          struct lookalikes *lookalikes)
{
    struct stray_search search = {
        .tree = tree, .lookalikes = lookalikes, .findings = &check->findings};
    char in_recipe[PATH_MAX];
    snprintf(in_recipe, sizeof in_recipe, "%s/" RECIPE_MANIFEST, check->manifest_path);
    if (stat(in_recipe, &search.manifest) != 0 && stat(check->manifest_path, &search.manifest) != 0)
        search.manifest = (struct stat){0};
    tree_walk(tree, &(struct tree_visitor){
                        .visit = report_stray, .context = &search, .enters_stray = enters_any});
    if (search.has_stray_index && tree->folder->is_checkpoint)
        file_mismatch(&check->findings, &(struct file_fault){.kind = "hint", .path = INDEX_NAME},
                      "the manifest has no shard_size; to check the shards that this index names, "
                      "give it in place of the folder");
}

static bool check_tree(struct check *check, const struct tree *tree, struct error *error)
{
    struct findings *findings = &check->findings;
    if (!open_local_engine(&check->engine, check->options, error))
        return false;
    if (check->options.threads == 0 && check->engine.threads < MIN_READERS)
        check->engine.threads = MIN_READERS;
    struct lookalikes *lookalikes = lookalikes_create(tree->folder, &check->engine);
    if (!lookalikes)
        return fail_memory(error);
    const bool ok = check_files(tree, &check->engine, lookalikes, findings, error);
    if (ok)
        report_strays(check, tree, lookalikes);
    lookalikes_destroy(lookalikes);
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
    check->findings.is_folder = true;
    if (!check_usage(check, error))
        return false;
    struct tree tree = {.name = directory,
                        .follows_links = true,
                        .fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (tree.fd < 0)
        return fail(error, STATUS_NOT_FOUND, "cannot read %.400s: %s", directory, strerror(errno));
    struct folder *folder = folder_load(check->manifest_path, &warning_log, error);
    tree.folder = folder;
    const bool ok = folder && node_share(check->node, folder, &tree.share, error) &&
                    check_tree(check, &tree, error);
    folder_destroy(folder);
    close(tree.fd);
    return ok;
}
