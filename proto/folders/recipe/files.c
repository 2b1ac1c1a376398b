#include "proto/folders/recipe/files.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/folders/recipe/static_file.h"

/* Files stay in memory up to this size, while they are no more than that together. */
#define MAX_KEPT_FILE_BYTES ((size_t)256 << 10)
#define MAX_KEPT_BYTES ((size_t)8 << 20)

struct member {
    struct static_file file;
    uint64_t number; /* among all the folder's files */
    time_t changed;
};

struct recipe_files {
    struct folder folder;
    const struct folder *generated;
    struct folder *adopted;
    time_t manifest_changed;
    struct member *members; /* by name */
    size_t count;
};

/* The member with this number. For a generated file, NULL, and its number among those. */
static const struct member *member_at(const struct recipe_files *recipe, uint64_t *number)
{
    size_t low = 0, high = recipe->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (recipe->members[middle].number < *number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < recipe->count && recipe->members[low].number == *number)
        return &recipe->members[low];
    *number -= low;
    return NULL;
}

static struct file_path recipe_path(const struct folder *folder, uint64_t number)
{
    const struct recipe_files *recipe = (const struct recipe_files *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return folder_path(recipe->generated, number);
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s", member->file.name);
    return path;
}

static bool recipe_size(const struct folder *folder, uint64_t number, uint64_t *size,
                        struct error *error)
{
    const struct recipe_files *recipe = (const struct recipe_files *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return recipe->generated->kind->size(recipe->generated, number, size, error);
    *size = member->file.size;
    return true;
}

static struct file *recipe_open(const struct folder *folder, uint64_t number, struct engine *engine,
                                struct error *error)
{
    const struct recipe_files *recipe = (const struct recipe_files *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return folder_open(recipe->generated, number, engine, error);
    return static_file_open(&member->file, error);
}

static time_t recipe_changed(const struct folder *folder, uint64_t number)
{
    const struct recipe_files *recipe = (const struct recipe_files *)folder;
    const struct member *member = member_at(recipe, &number);
    return member ? member->changed : recipe->manifest_changed;
}

static void recipe_close(struct folder *folder)
{
    folder_destroy(((struct recipe_files *)folder)->adopted);
}

static const struct folder_kind recipe_kind = {
    .path = recipe_path,
    .size = recipe_size,
    .open = recipe_open,
    .changed = recipe_changed,
    .close = recipe_close,
};

/* A recipe on its way from the disk. */
struct loading {
    const struct recipe_place *place;
    struct recipe_files *recipe;
    char home[PATH_MAX], manifest[PATH_MAX]; /* the recipe's folder and manifest, resolved */
    struct stat manifest_stat;
    time_t arrived; /* the date of the recipe's folder */
    size_t capacity;
    size_t entries; /* that may be files: links count whatever they lead to */
    uint64_t bytes;
};

struct entry_path {
    char text[PATH_MAX + sizeof(struct file_path)];
};

static struct entry_path path_in(const char *folder, const char *name)
{
    struct entry_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

bool fail_name_clash(const char *label, const char *name, struct error *error)
{
    return fail(error, STATUS_INVALID,
                "%.200s: the recipe's file '%s' is named like one that its manifest generates; "
                "remove or rename it",
                label, name);
}

bool check_no_include(const struct folder *generated, struct error *error)
{
    return !generated->include || !generated->include[0] ||
           fail_key(error, "include",
                    "only a recipe has subfolders; use the folder that holds this manifest "
                    "as " RECIPE_MANIFEST ", and not the manifest alone");
}

/* A generated folder of that name is a clash too. */
static bool check_name(const struct loading *loading, const char *name, struct error *error)
{
    const struct folder *generated = loading->recipe->generated;
    const struct entry_path inside = path_in(name, "");
    const struct folder_listing below =
        folder_list(generated, text_of(inside.text), text_of(""), text_of(""));
    uint64_t number = 0;
    struct error ignored;
    if (below.first < below.end || folder_find(generated, text_of(name), &number, &ignored))
        return fail_name_clash(loading->place->label, name, error);
    return true;
}

static bool count_bytes(struct loading *loading, uint64_t size, const char *name,
                        struct error *error)
{
    if (size > MAX_RECIPE_BYTES - loading->bytes)
        return fail(error, STATUS_TOO_LARGE,
                    "%.200s: with '%s', the recipe's own files have more than %" PRIu64 " GiB",
                    loading->place->label, name, MAX_RECIPE_BYTES >> 30);
    loading->bytes += size;
    return true;
}

static bool add_member(struct loading *loading, const char *name, const char *resolved,
                       time_t changed, struct error *error)
{
    struct recipe_files *recipe = loading->recipe;
    if (recipe->count == loading->capacity) {
        const size_t capacity = 2 * loading->capacity + 4;
        struct member *members =
            arena_alloc(&recipe->folder.arena, capacity * sizeof *members, error);
        if (!members)
            return false;
        if (recipe->members)
            memcpy(members, recipe->members, recipe->count * sizeof *members);
        recipe->members = members;
        loading->capacity = capacity;
    }
    struct member *member = &recipe->members[recipe->count++];
    *member = (struct member){.changed = changed > loading->arrived ? changed : loading->arrived};
    if (member->changed > recipe->folder.changed)
        recipe->folder.changed = member->changed;
    member->file.name = arena_copy(&recipe->folder.arena, name, strlen(name), error);
    if (member->file.name)
        member->file.resolved =
            arena_copy(&recipe->folder.arena, resolved, strlen(resolved), error);
    return member->file.resolved != NULL;
}

/* Warns, and returns true. */
static bool leave_out(const struct recipe_place *place, const char *name, const char *reason)
{
    struct entry_path shown = path_in(place->label, name);
    make_printable(shown.text);
    if (place->warnings)
        log_message(place->warnings, "%s is left out: %s", shown.text, reason);
    return true;
}

/* For errno, after resolve_within has failed. */
static bool leave_out_unresolved(const struct recipe_place *place, const char *name, bool is_link,
                                 struct error *error)
{
    if (errno == ENOENT)
        return true;
    if (errno != EXDEV && !(errno == EACCES && is_link))
        return fail_to_read(path_in(place->label, name).text, error);
    char reason[PATH_MAX + 64];
    snprintf(reason, sizeof reason, "it is a link that leads out of %s", place->root);
    return leave_out(place, name, reason);
}

/* Whether some who may read the manifest may not read this file, or enter this folder. */
static bool is_less_readable(const struct stat *found, const struct stat *manifest)
{
    const mode_t readers = S_ISDIR(found->st_mode) ? found->st_mode << 2 : found->st_mode;
    if (manifest->st_mode & ~readers & (S_IRUSR | S_IRGRP | S_IROTH))
        return true;
    return manifest->st_mode & S_IRGRP && !(readers & S_IROTH) && found->st_gid != manifest->st_gid;
}

/* Checks the folders above a file that are not above the manifest, and adds them to the snapshot.
 */
static bool find_private_folder(const struct loading *loading, const char *resolved,
                                bool *is_private, struct error *error)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", resolved);
    while (!*is_private) {
        struct stat found;
        *strrchr(folder, '/') = '\0';
        if (path_is_within(folder, loading->manifest) || path_is_within(folder, loading->home) ||
            strcmp(folder, loading->home) == 0)
            break;
        if (!stat_snapshot_add_path(loading->place->snapshot, folder, error))
            return false;
        *is_private =
            stat(folder, &found) != 0 || is_less_readable(&found, &loading->manifest_stat);
    }
    return true;
}

static bool add_unless_private(struct loading *loading, const char *name, const char *resolved,
                               const struct stat *found, struct error *error)
{
    const struct recipe_place *place = loading->place;
    const struct entry_path path = path_in(loading->home, name);
    const bool is_link = strcmp(path.text, resolved) != 0;
    if (is_link && leads_to_hidden(loading->home, path.text))
        return leave_out(place, name,
                         "it is a link out of the recipe into a hidden path; to include it, put a "
                         "copy in its place");
    bool is_private = is_less_readable(found, &loading->manifest_stat);
    if (!find_private_folder(loading, resolved, &is_private, error))
        return false;
    if (is_private)
        return leave_out(place, name,
                         "it is less readable than " RECIPE_MANIFEST
                         "; to include it, let the same "
                         "users read it, as chmod a+r does");
    const bool is_direct = !is_link && !strchr(name, '/');
    const time_t changed = is_direct ? found->st_ctime + 1 : path_changed(place->root, path.text);
    return count_bytes(loading, (uint64_t)found->st_size, name, error) &&
           add_member(loading, name, resolved, changed, error);
}

/* `subfolder` is empty for the recipe's top. */
static bool list_entry(struct loading *loading, const char *subfolder, const struct dirent *entry,
                       struct error *error)
{
    const struct recipe_place *place = loading->place;
    char name[sizeof(struct file_path)];
    snprintf(name, sizeof name, "%s%s%s", subfolder, *subfolder ? "/" : "", entry->d_name);
    const bool may_be_file =
        entry->d_type == DT_REG || entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (!may_be_file || entry->d_name[0] == '.' || strcmp(name, RECIPE_MANIFEST) == 0)
        return true;
    if (++loading->entries > MAX_RECIPE_FILES)
        return fail(error, STATUS_TOO_LARGE,
                    "%.200s: a recipe may have at most %d files of its own", place->label,
                    MAX_RECIPE_FILES);
    const struct entry_path path = path_in(place->path, name);
    char resolved[PATH_MAX];
    struct stat found;
    /* Even if the entry is left out, since its mode or its target may yet change. */
    if (!stat_snapshot_add_path(place->snapshot, path.text, error))
        return false;
    if (!resolve_within(place->root, path.text, resolved) || stat(resolved, &found) != 0)
        return leave_out_unresolved(place, name, entry->d_type == DT_LNK, error);
    return check_name(loading, name, error) &&
           add_unless_private(loading, name, resolved, &found, error);
}

static bool list_folder(struct loading *loading, const char *subfolder, struct error *error)
{
    const struct entry_path path = path_in(loading->place->path, subfolder);
    const struct entry_path label = path_in(loading->place->label, subfolder);
    DIR *listing = opendir(path.text);
    if (!listing)
        return fail_to_read(label.text, error);
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            ok = errno == 0 || fail_to_read(label.text, error);
            break;
        }
        ok = job_poll(error) && list_entry(loading, subfolder, entry, error);
    }
    closedir(listing);
    return ok;
}

static bool fail_subfolder(const struct loading *loading, const char *subfolder, const char *fault,
                           struct error *error)
{
    return fail_key(error, "include", "%.400s %s", path_in(loading->place->label, subfolder).text,
                    fault);
}

static bool check_subfolder(const struct loading *loading, const char *subfolder,
                            struct error *error)
{
    const struct recipe_place *place = loading->place;
    const struct entry_path path = path_in(place->path, subfolder);
    char resolved[PATH_MAX], top[sizeof(struct file_path)];
    struct stat found;
    if (!stat_snapshot_add_path(place->snapshot, path.text, error))
        return false;
    if (!realpath(path.text, resolved) || stat(resolved, &found) != 0) {
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG)
            return fail_subfolder(loading, subfolder, "does not exist", error);
        return fail_to_read(path_in(place->label, subfolder).text, error);
    }
    if (!path_is_within(place->root, resolved))
        return fail_subfolder(
            loading, subfolder,
            "is a link out of the folder that holds the recipes; put a copy in its place", error);
    if (!S_ISDIR(found.st_mode))
        return fail_subfolder(loading, subfolder, "is not a folder", error);
    snprintf(top, sizeof top, "%.*s", (int)strcspn(subfolder, "/"), subfolder);
    return check_name(loading, top, error);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct member *)left)->file.name,
                  ((const struct member *)right)->file.name);
}

/* Every refusal comes here, before any file is read. */
static bool list_members(struct loading *loading, struct error *error)
{
    const struct recipe_place *place = loading->place;
    struct recipe_files *recipe = loading->recipe;
    if (!realpath(place->path, loading->home) ||
        !realpath(path_in(loading->home, RECIPE_MANIFEST).text, loading->manifest) ||
        stat(loading->manifest, &loading->manifest_stat) != 0)
        return fail_to_read(place->label, error);
    loading->arrived = path_changed(place->root, place->path);
    if (!stat_snapshot_add_path(place->snapshot, place->path, error) ||
        !list_folder(loading, "", error))
        return false;
    for (const char **subfolder = recipe->generated->include; subfolder && *subfolder; subfolder++)
        if (!check_subfolder(loading, *subfolder, error) ||
            !list_folder(loading, *subfolder, error))
            return false;
    if (recipe->count > 0)
        qsort(recipe->members, recipe->count, sizeof *recipe->members, compare_names);
    return true;
}

static bool load_members(const struct recipe_place *place, struct recipe_files *recipe,
                         struct error *error)
{
    struct folder *folder = &recipe->folder;
    size_t kept_bytes = 0;
    for (size_t k = 0; k < recipe->count; k++) {
        struct static_file *file = &recipe->members[k].file;
        const size_t max_kept = min_u64(MAX_KEPT_FILE_BYTES, MAX_KEPT_BYTES - kept_bytes);
        if (!job_poll(error) || !static_file_load(file, path_in(place->label, file->name).text,
                                                  max_kept, &folder->arena, error))
            return false;
        if (file->bytes)
            kept_bytes += file->size;
        recipe->members[k].number = k + folder_list_from(recipe->generated, text_of(file->name));
        identity_mix_string(&folder->identity, file->name);
        identity_mix(&folder->identity, file->identity);
    }
    folder->file_count += recipe->count;
    folder->held_bytes = folder->arena.held_bytes;
    return true;
}

struct folder *recipe_folder(const struct recipe_place *place, const struct folder *generated,
                             struct error *error)
{
    struct recipe_files *recipe = folder_create(&recipe_kind, sizeof *recipe, error);
    if (!recipe)
        return NULL;
    recipe->generated = generated;
    recipe->manifest_changed = place->changed;
    recipe->folder = *generated;
    recipe->folder.kind = &recipe_kind;
    recipe->folder.arena = (struct arena){0};
    recipe->folder.changed = place->changed;
    struct loading loading = {.place = place, .recipe = recipe};
    const bool ok =
        place->path ? list_members(&loading, error) : check_no_include(generated, error);
    if (ok && load_members(place, recipe, error))
        return &recipe->folder;
    folder_destroy(&recipe->folder);
    return NULL;
}

const struct folder *recipe_folder_generated(const struct folder *recipe)
{
    return ((const struct recipe_files *)recipe)->generated;
}

void recipe_folder_adopt(struct folder *recipe, struct folder *generated)
{
    ((struct recipe_files *)recipe)->adopted = generated;
    recipe->held_bytes += generated->held_bytes;
}
