#include "client/disk/writer/old_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/input.h"
#include "client/disk/progress.h"
#include "client/disk/writer/signals.h"
#include "proto/program/log.h"

/* Other nodes' files that have no record are only sampled: so many bytes of each, until so many
 * files were right. Each node compares its own files in full. */
#define SAMPLE_BYTES ((uint64_t)1 << 20)
#define MAX_RIGHT_SAMPLES 64
#define SMALL_DIRECTORY_BYTES ((uint64_t)64 << 10) /* of its entries: a thousand or two */
#define MAX_NAMED_REMOVALS 20

/* One pass over the directory: first to decide, and then to remove the extra files. */
struct pass {
    struct old_files *old;
    const struct write_job *job;
    struct tree tree; /* the job's, with a range of all the files that need a look */
    bool removes;
    uint64_t removed, right_samples;
    /* For want of --force. The pass goes on, to count the extra files that --force would remove. */
    bool is_refused;
    uint64_t foreign_extra_files;
    bool has_failed;
    struct error *error;
};

static bool is_input(const struct write_job *job, const char *path, const struct stat *found)
{
    struct stat target;
    if (!S_ISLNK(found->st_mode))
        return inputs_include(found);
    return fstatat(job->tree.fd, path, &target, 0) == 0 && inputs_include(&target);
}

bool check_not_in_recipe(const struct tree *tree, const char *path, struct error *error)
{
    struct stat found;
    if (fstatat(tree->fd, path, &found, AT_EMPTY_PATH) != 0 || !inputs_include(&found))
        return true;
    return fail(error, STATUS_INVALID,
                "%.400s is the recipe itself or a subfolder that it includes, and the new files "
                "would become part of it; write to another folder",
                *path ? tree_path(tree, path).text : tree_directory(tree));
}

/* The one rule for replacing or removing anything. `harm` says why the file cannot stay. */
static bool check_may_go(struct pass *pass, const char *path, const struct stat *found,
                         bool needs_force, const char *harm)
{
    const struct write_job *job = pass->job;
    struct error *error = pass->error;
    if (is_input(job, path, found))
        return fail_input(tree_path(&job->tree, path).text, error);
    if (pass->is_refused)
        return true;
    if (needs_force && !job->options.force) {
        fail(error, STATUS_INVALID, "%.300s %s, and %s", tree_path(&job->tree, path).text,
             S_ISLNK(found->st_mode) ? "is a link" : "was edited, or not written by Tensorwell",
             harm);
        pass->is_refused = true;
        return !pass->removes;
    }
    /* A rename would replace a read-only file too, but its owner has asked that it stay. */
    if (S_ISREG(found->st_mode) && faccessat(job->tree.fd, path, W_OK, AT_EACCESS) != 0 &&
        errno != ENOENT)
        return tree_fail_write(&job->tree, path, error);
    return true;
}

/* Files under the job's own names */

static bool add_range(struct old_files *old, struct old_range range, struct error *error)
{
    if (old->range_count > 0) {
        struct old_range *last = &old->ranges[old->range_count - 1];
        if (last->end == range.first && last->fate == range.fate && last->mode == range.mode &&
            last->owner == range.owner && last->group == range.group &&
            is_same_time(last->modified, range.modified)) {
            last->end = range.end;
            return true;
        }
    }
    if (old->range_count == old->capacity) {
        const size_t capacity = 2 * old->capacity + 4;
        struct old_range *ranges = reallocarray(old->ranges, capacity, sizeof *ranges);
        if (!ranges)
            return fail_memory(error);
        old->ranges = ranges;
        old->capacity = capacity;
    }
    old->ranges[old->range_count++] = range;
    return true;
}

struct old_file {
    uint64_t number;
    struct folder_entry wanted;
    struct stat found;
    bool is_own;
};

/* Sets whether an old file's first `length` bytes are the new file's. */
static bool starts_right(const struct write_job *job, const struct old_file *file, uint64_t length,
                         bool *is_right, struct error *error)
{
    struct producer producer = {
        .folder = job->tree.folder, .number = file->number, .engine = job->engine};
    if (job->scope == SCOPE_FILE)
        producer = job->producer;
    *is_right = length == 0;
    if (length == 0)
        return true;
    const int fd = openat(job->tree.fd, file->wanted.path.text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return true;
    const bool ok =
        disk_file_starts_with(&(struct disk_file){.fd = fd}, &producer, length, is_right, error);
    close(fd);
    return ok;
}

/* For a file that is not known to be ours. A file that is right as far as it goes, such as an
 * empty file or a cut copy, holds nothing that could be lost. */
static bool judge_by_bytes(const struct write_job *job, const struct old_file *file,
                           enum fate *fate, struct error *error)
{
    struct stat target;
    *fate = FATE_REMOVE;
    if (fstatat(job->tree.fd, file->wanted.path.text, &target, 0) != 0 ||
        !S_ISREG(target.st_mode) || (uint64_t)target.st_size > file->wanted.size)
        return true;
    const uint64_t size = (uint64_t)target.st_size;
    bool is_right = false;
    if (!starts_right(job, file, file->is_own ? size : min_u64(size, SAMPLE_BYTES), &is_right,
                      error))
        return false;
    if (is_right && size == file->wanted.size)
        *fate = FATE_KEEP;
    else if (is_right && !S_ISLNK(file->found.st_mode))
        *fate = FATE_REPLACE;
    return true;
}

static bool is_gone(const struct write_job *job, const struct old_file *file)
{
    struct stat now;
    return fstatat(job->tree.fd, file->wanted.path.text, &now, AT_SYMLINK_NOFOLLOW) != 0 ||
           !is_same_file(&now, &file->found);
}

static bool choose_fate(struct pass *pass, const struct old_file *file, enum fate *fate)
{
    const struct write_job *job = pass->job;
    const struct write_options *options = &job->options;
    const char *path = file->wanted.path.text;
    const enum author author = records_author(pass->old->records, path, &file->found);
    const bool replaces_anything = options->force && !options->resume && file->is_own;
    bool needs_force = false;
    *fate = FATE_REMOVE;
    if (is_input(job, path, &file->found) || (author == BY_OTHERS && !replaces_anything)) {
        if (!judge_by_bytes(job, file, fate, pass->error))
            return false;
        /* Another node may have removed the file meanwhile. */
        needs_force = *fate == FATE_REMOVE && !is_gone(job, file);
        if (*fate == FATE_KEEP && !file->is_own)
            pass->right_samples++;
    } else if (author == FOR_THIS_MANIFEST) {
        const bool is_complete = (uint64_t)file->found.st_size == file->wanted.size;
        *fate = options->resume && is_complete ? FATE_KEEP : FATE_REPLACE;
    }
    if (*fate == FATE_REPLACE && !file->is_own)
        *fate = FATE_KEEP;
    if (*fate == FATE_REMOVE && job->tree.folder->file_count == 1 && file->is_own)
        *fate = FATE_REPLACE; /* one file cannot be a mixture */
    return *fate == FATE_KEEP ||
           check_may_go(pass, path, &file->found, needs_force, "differs; --force replaces it");
}

static bool judge_own_name(struct pass *pass, uint64_t number)
{
    const struct write_job *job = pass->job;
    struct old_files *old = pass->old;
    struct old_file file = {.number = number, .is_own = file_range_has(&job->tree.files, number)};
    const struct stat *found = &file.found;
    const char *path = file.wanted.path.text;
    const bool has_seen_enough = !file.is_own && pass->right_samples >= MAX_RIGHT_SAMPLES &&
                                 !old->records->has_other_manifest;
    if (pass->is_refused || has_seen_enough)
        return true;
    if (!folder_stat(job->tree.folder, number, &file.wanted, pass->error))
        return false;
    if (fstatat(job->tree.fd, path, &file.found, AT_SYMLINK_NOFOLLOW) != 0)
        /* For ENOTDIR, judge_directory_name will name the file that is in the way. */
        return errno == ENOENT || errno == ENOTDIR ||
               tree_fail_write(&job->tree, path, pass->error);
    if (!S_ISREG(found->st_mode) && !S_ISLNK(found->st_mode))
        return fail(pass->error, STATUS_INTERNAL,
                    "cannot write %.400s: it is there, and is not a file; delete it, or write to "
                    "another place",
                    tree_path(&job->tree, path).text);
    struct old_range range = {.first = number,
                              .end = number + 1,
                              .mode = found->st_mode,
                              .owner = found->st_uid,
                              .group = found->st_gid};
    if (!choose_fate(pass, &file, &range.fate))
        return false;
    if (range.fate == FATE_REMOVE)
        old->has_removals = true;
    if (!file.is_own) {
        range.modified = found->st_mtim;
        return range.fate == FATE_KEEP || add_range(old, range, pass->error);
    }
    if (range.fate == FATE_KEEP) {
        old->kept.bytes += (double)file.wanted.size;
        old->kept.files++;
        progress_show((uint64_t)old->kept.bytes, job->tree.files.bytes);
    } else if (found->st_nlink > 1) {
        log_message(&warning_log, "%s has other hard links, which keep the old contents",
                    tree_path(&job->tree, path).text);
    } else {
        struct space *freed = range.fate == FATE_REMOVE ? &old->removed : &old->replaced;
        freed->bytes += (double)found->st_size;
        freed->files++;
    }
    return add_range(old, range, pass->error);
}

/* Files under other names */

static bool fail_removal(const struct write_job *job, const char *path, struct error *error)
{
    return fail(error, STATUS_INTERNAL, "cannot remove the outdated %.400s: %s",
                tree_path(&job->tree, path).text, strerror(errno));
}

static bool remove_extra_file(struct pass *pass, const char *path)
{
    const struct tree *tree = &pass->job->tree;
    if (unlinkat(tree->fd, path, 0) != 0)
        return errno == ENOENT || fail_removal(pass->job, path, pass->error);
    if (pass->removed++ < MAX_NAMED_REMOVALS)
        log_message(&standard_error_log, "removed %s, which the new files outdate",
                    tree_path(tree, path).text);
    tree_remove_empty(tree, path);
    return pass->job->scope != SCOPE_FOLDER || check_signals(pass->error);
}

static bool judge_directory_name(const struct pass *pass, const char *path)
{
    const struct tree *tree = &pass->job->tree;
    struct stat target;
    if (fstatat(tree->fd, path, &target, 0) == 0 && S_ISDIR(target.st_mode))
        return fail(pass->error, STATUS_INVALID,
                    "%.400s is a link to a folder; --follow-links writes there",
                    tree_path(tree, path).text);
    return fail(pass->error, STATUS_INTERNAL,
                "cannot write %.400s: Not a directory, and the new files need one of that name; "
                "delete it, or write to another place",
                tree_path(tree, path).text);
}

static bool judge_other_name(struct pass *pass, const char *path)
{
    const struct write_job *job = pass->job;
    struct records *records = pass->old->records;
    const bool is_in_family = families_have(&records->families, family_of(path));
    struct stat found;
    if ((!is_in_family && job->scope != SCOPE_FOLDER) ||
        fstatat(job->tree.fd, path, &found, AT_SYMLINK_NOFOLLOW) != 0 || S_ISDIR(found.st_mode))
        return true;
    if (tree_has_directory(&job->tree, path))
        return judge_directory_name(pass, path);
    const enum author author = records_author(records, path, &found);
    if (!is_in_family && (author == BY_OTHERS || author == BY_GET))
        return true;
    if (pass->is_refused && author == BY_OTHERS)
        pass->foreign_extra_files++;
    if (!check_may_go(pass, path, &found, author == BY_OTHERS,
                      "a loader would mistake it for one of the new files; --force removes it"))
        return false;
    if (pass->removes)
        return remove_extra_file(pass, path);
    pass->old->has_extra_files = pass->old->has_removals = true;
    pass->old->removed.bytes += (double)found.st_size;
    pass->old->removed.files++;
    return true;
}

/* The passes */

static bool visit_entry(struct pass *pass, const struct tree_entry *entry)
{
    if (entry->kind == ENTRY_EXTRA)
        return judge_other_name(pass, entry->path);
    if (pass->removes)
        return true;
    if (entry->kind == ENTRY_DIRECTORY)
        return check_not_in_recipe(&pass->tree, entry->path, pass->error);
    if (entry->kind == ENTRY_HIDDEN)
        remove_if_leftover(pass->job, &pass->old->records->families, entry->path);
    /* A checkpoint's files were looked up by name, so its directory need not be readable. */
    if (pass->tree.folder->is_checkpoint)
        return true;
    if (entry->kind == ENTRY_UNLISTED)
        return tree_fail_write(&pass->job->tree, entry->path, pass->error);
    return entry->kind != ENTRY_OWN || judge_own_name(pass, entry->number);
}

static void visit(void *context, const struct tree_entry *entry)
{
    struct pass *pass = context;
    if (!pass->has_failed)
        pass->has_failed = !visit_entry(pass, entry);
}

static struct pass pass_over(struct old_files *old, struct error *error)
{
    struct pass pass = {.old = old, .job = old->job, .tree = old->job->tree, .error = error};
    /* Other nodes' old files would make a mixture with this node's new files. If all records are
     * this manifest's, the node that wrote the first record has already removed the old files. */
    const struct records *records = old->records;
    if (pass.tree.folder->is_checkpoint || records->has_other_manifest ||
        !records->has_this_manifest)
        pass.tree.files = (struct file_range){.end = pass.tree.folder->file_count};
    return pass;
}

static bool may_hold_stale_files(void *context, const char *directory)
{
    const struct pass *pass = context;
    return is_numbered_directory(directory) ||
           records_name_directory(pass->old->records, directory);
}

static bool run_pass(struct pass *pass)
{
    struct tree_visitor visitor = {.visit = visit, .context = pass};
    if (pass->job->scope == SCOPE_FOLDER) {
        visitor.enters_extra = may_hold_stale_files;
        visitor.enters_extra_links = pass->tree.follows_links;
    }
    tree_walk(&pass->tree, &visitor);
    return !pass->has_failed;
}

/* A loop that makes many small files, one at a time, must not list their directory for each. */
static bool needs_listing(const struct write_job *job)
{
    if (job->scope != SCOPE_FILE)
        return true;
    const struct tree *tree = &job->tree;
    struct path index;
    struct stat found;
    snprintf(index.text, sizeof index.text, "%s.index.json", folder_path(tree->folder, 0).text);
    if (fstatat(tree->fd, index.text, &found, AT_SYMLINK_NOFOLLOW) == 0 ||
        fstat(tree->fd, &found) != 0)
        return true;
    return (uint64_t)found.st_size <= SMALL_DIRECTORY_BYTES + tree->files.bytes / 64;
}

/* Says all that --force would cost. Returns false. */
static bool finish_refusal(const struct pass *pass)
{
    const struct error first = *pass->error;
    if (pass->foreign_extra_files == 0)
        return false;
    return fail(pass->error, first.status,
                "%.500s, and also removes %" PRIu64
                " more that a loader would mistake for new files",
                first.detail, pass->foreign_extra_files);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct old_range *one = left, *other = right;
    return (one->first >= other->end) - (one->end <= other->first);
}

bool old_files_find(struct old_files *old, struct records *records, struct error *error)
{
    *old = (struct old_files){.job = records->job, .records = records};
    const struct folder *folder = old->job->tree.folder;
    struct pass pass = pass_over(old, error);
    progress_start();
    bool ok = true;
    for (uint64_t number = 0; ok && folder->is_checkpoint && number < folder->file_count; number++)
        ok = judge_own_name(&pass, number);
    ok = ok && (!needs_listing(old->job) || run_pass(&pass));
    if (ok && pass.is_refused)
        ok = finish_refusal(&pass);
    progress_end();
    if (old->range_count > 0)
        qsort(old->ranges, old->range_count, sizeof *old->ranges, compare_ranges);
    return ok;
}

const struct old_range *old_files_at(const struct old_files *old, uint64_t number)
{
    if (old->range_count == 0)
        return NULL;
    return bsearch(&(struct old_range){.first = number, .end = number + 1}, old->ranges,
                   old->range_count, sizeof *old->ranges, compare_ranges);
}

static bool is_modified_at(int directory, const char *path, struct timespec time)
{
    struct stat found;
    return fstatat(directory, path, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           is_same_time(found.st_mtim, time);
}

/* The other node may rename its new file into place between our stat and unlink. So move the file
 * aside, stat it again, and put it back if it is new. False, with errno, on failure. */
static bool remove_other_nodes_file(int directory, const char *path, struct timespec modified,
                                    uint64_t salt)
{
    const struct path aside = temporary_name(path, salt);
    if (!is_modified_at(directory, path, modified))
        return true;
    if (renameat(directory, path, directory, aside.text) != 0)
        return false;
    if (is_modified_at(directory, aside.text, modified))
        return unlinkat(directory, aside.text, 0) == 0;
    return renameat(directory, aside.text, directory, path) == 0;
}

static bool remove_range(const struct write_job *job, const struct old_range *range, uint64_t salt,
                         struct error *error)
{
    const struct tree *tree = &job->tree;
    for (uint64_t number = range->first; number < range->end; number++) {
        const struct file_path path = folder_path(tree->folder, number);
        const bool ok = file_range_has(&tree->files, number)
                            ? unlinkat(tree->fd, path.text, 0) == 0
                            : remove_other_nodes_file(tree->fd, path.text, range->modified, salt);
        if (!ok && errno != ENOENT)
            return fail_removal(job, path.text, error);
        if (job->scope == SCOPE_FOLDER && !check_signals(error))
            return false;
    }
    return true;
}

bool old_files_remove(struct old_files *old, uint64_t salt, struct error *error)
{
    struct pass pass = pass_over(old, error);
    pass.removes = true;
    if (old->has_extra_files && !run_pass(&pass))
        return false;
    if (pass.removed > MAX_NAMED_REMOVALS)
        log_message(&standard_error_log, "removed %" PRIu64 " more outdated files",
                    pass.removed - MAX_NAMED_REMOVALS);
    for (size_t k = 0; k < old->range_count; k++)
        if (old->ranges[k].fate == FATE_REMOVE &&
            !remove_range(old->job, &old->ranges[k], salt, error))
            return false;
    return !old->has_removals || sync_folder_of(tree_path(&old->job->tree, "").text, error);
}
