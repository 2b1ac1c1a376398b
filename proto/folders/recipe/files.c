#include "proto/folders/recipe/files.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/folders/recipe/static_file.h"

/* Files stay in memory up to this size, while they are no more than that together. */
#define MAX_KEPT_FILE_BYTES ((size_t)256 << 10)
#define MAX_KEPT_BYTES ((size_t)8 << 20)

struct member {
    struct own_file file;
    uint64_t number; /* among all the folder's files */
    time_t changed;
};

struct merged {
    struct folder folder;
    const struct folder *generated;
    struct folder *adopted;
    time_t manifest_changed;
    struct member *members; /* by name */
    size_t count;
};

/* The member with this number. For a generated file, NULL, and its number among those. */
static const struct member *member_at(const struct merged *recipe, uint64_t *number)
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
    const struct merged *recipe = (const struct merged *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return recipe->generated->kind->path(recipe->generated, number);
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s", member->file.name);
    return path;
}

static bool recipe_size(const struct folder *folder, uint64_t number, uint64_t *size,
                        struct error *error)
{
    const struct merged *recipe = (const struct merged *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return recipe->generated->kind->size(recipe->generated, number, size, error);
    *size = member->file.size;
    return true;
}

static struct file *recipe_open(const struct folder *folder, uint64_t number, struct engine *engine,
                                struct error *error)
{
    const struct merged *recipe = (const struct merged *)folder;
    const struct member *member = member_at(recipe, &number);
    if (!member)
        return folder_open(recipe->generated, number, engine, error);
    return own_file_output(&member->file, error);
}

static time_t recipe_changed(const struct folder *folder, uint64_t number)
{
    const struct merged *recipe = (const struct merged *)folder;
    const struct member *member = member_at(recipe, &number);
    return member ? member->changed : recipe->manifest_changed;
}

static void recipe_destroy(struct folder *folder)
{
    struct merged *recipe = (struct merged *)folder;
    for (size_t k = 0; k < recipe->count; k++)
        own_file_free(&recipe->members[k].file);
    free(recipe->members);
    folder_destroy(recipe->adopted);
    free(recipe);
}

static const struct folder_kind recipe_kind = {
    .path = recipe_path,
    .size = recipe_size,
    .open = recipe_open,
    .changed = recipe_changed,
    .destroy = recipe_destroy,
};

/* A recipe on its way from the disk. */
struct reading {
    const struct recipe_place *place;
    struct merged *recipe;
    char home[PATH_MAX], manifest[PATH_MAX]; /* the recipe's folder and manifest, resolved */
    struct stat manifest_stat;
    time_t arrived; /* the date of the recipe's folder */
    size_t capacity;
    size_t entries; /* that may be files: links count whatever they lead to */
    uint64_t bytes, kept_bytes;
};

struct entry_path {
    char text[PATH_MAX + NAME_MAX + 2];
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

/* A generated folder of that name is a clash too. */
static bool check_name(const struct reading *reading, const char *name, struct error *error)
{
    const struct folder *generated = reading->recipe->generated;
    const struct entry_path inside = path_in(name, "");
    const uint64_t first_inside = folder_list_from(generated, text_of(inside.text));
    const bool is_folder = first_inside < generated->file_count &&
                           strncmp(generated->kind->path(generated, first_inside).text, inside.text,
                                   strlen(inside.text)) == 0;
    uint64_t number = 0;
    struct error ignored;
    if (is_folder || folder_find(generated, text_of(name), &number, &ignored))
        return fail_name_clash(reading->place->label, name, error);
    return true;
}

static bool count_bytes(struct reading *reading, uint64_t size, const char *name,
                        struct error *error)
{
    if (size > MAX_RECIPE_BYTES - reading->bytes)
        return fail(error, STATUS_TOO_LARGE,
                    "%.200s: with '%s', the recipe's own files have more than %" PRIu64 " GiB",
                    reading->place->label, name, MAX_RECIPE_BYTES >> 30);
    reading->bytes += size;
    return true;
}

static bool add_member(struct reading *reading, const char *name, const char *resolved,
                       time_t changed, struct error *error)
{
    struct merged *recipe = reading->recipe;
    if (recipe->count == reading->capacity) {
        const size_t capacity = 2 * reading->capacity + 4;
        struct member *members = reallocarray(recipe->members, capacity, sizeof *members);
        if (!members)
            return fail_memory(error);
        recipe->members = members;
        reading->capacity = capacity;
    }
    struct member *member = &recipe->members[recipe->count++];
    *member = (struct member){
        .file = {.name = strdup(name), .resolved = strdup(resolved)},
        .changed = changed > reading->arrived ? changed : reading->arrived,
    };
    if (member->changed > recipe->folder.changed)
        recipe->folder.changed = member->changed;
    return (member->file.name && member->file.resolved) || fail_memory(error);
}

/* The file is watched, since its mode or what it leads to may yet change. */
static bool leave_out(const struct recipe_place *place, const char *name, const char *reason,
                      struct error *error)
{
    struct entry_path shown = path_in(place->label, name);
    make_printable(shown.text);
    if (reason && place->warnings)
        log_message(place->warnings, "%s is left out: %s", shown.text, reason);
    return stat_snapshot_add_path(place->watch, path_in(place->path, name).text, error);
}

/* For errno, after resolve_within has failed. */
static bool leave_out_unresolved(const struct reading *reading, const struct dirent *entry,
                                 const char *path, struct error *error)
{
    const struct recipe_place *place = reading->place;
    const int cause = errno;
    const bool is_barred_link = cause == EACCES && entry->d_type == DT_LNK;
    if (cause != ENOENT && cause != EXDEV && !is_barred_link)
        return fail_to_read(path_in(place->label, entry->d_name).text, error);
    char reason[PATH_MAX + 64];
    snprintf(reason, sizeof reason, "it is a link that leads out of %s", place->root);
    if (!leave_out(place, entry->d_name, cause == ENOENT ? NULL : reason, error))
        return false;
    char resolved[PATH_MAX];
    if (place->watch && resolve_within(place->root, path, resolved)) /* it has come meanwhile */
        place->watch->is_unsure = true;
    return true;
}

/* Whether some who may read the manifest may not read this file, or enter this folder. */
static bool is_less_readable(const struct stat *found, const struct stat *manifest)
{
    const mode_t readers = S_ISDIR(found->st_mode) ? found->st_mode << 2 : found->st_mode;
    if (manifest->st_mode & ~readers & (S_IRUSR | S_IRGRP | S_IROTH))
        return true;
    return manifest->st_mode & S_IRGRP && !(readers & S_IROTH) && found->st_gid != manifest->st_gid;
}

/* Looks at each folder above a file, up to one that is above the manifest too, and watches it. */
static bool find_private_folder(const struct reading *reading, const char *resolved,
                                bool *is_private, struct error *error)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", resolved);
    while (!*is_private) {
        struct stat found;
        *strrchr(folder, '/') = '\0';
        if (path_is_within(folder, reading->manifest) || path_is_within(folder, reading->home) ||
            strcmp(folder, reading->home) == 0)
            break;
        if (!stat_snapshot_add_path(reading->place->watch, folder, error))
            return false;
        *is_private =
            stat(folder, &found) != 0 || is_less_readable(&found, &reading->manifest_stat);
    }
    return true;
}

static bool add_unless_private(struct reading *reading, const char *name, const char *resolved,
                               const struct stat *found, struct error *error)
{
    const struct recipe_place *place = reading->place;
    const struct entry_path path = path_in(reading->home, name);
    const bool is_link = strcmp(path.text, resolved) != 0;
    if (is_link && leads_to_hidden(reading->home, path.text))
        return leave_out(place, name,
                         "it is a link out of the recipe into a hidden path; to include it, put a "
                         "copy in its place",
                         error);
    bool is_private = is_less_readable(found, &reading->manifest_stat);
    if (!find_private_folder(reading, resolved, &is_private, error))
        return false;
    if (is_private)
        return leave_out(place, name,
                         "it is less readable than " RECIPE_MANIFEST
                         "; to include it, let the same "
                         "users read it, as chmod a+r does",
                         error);
    const time_t changed = is_link ? path_changed(place->root, path.text) : found->st_ctime + 1;
    return count_bytes(reading, (uint64_t)found->st_size, name, error) &&
           add_member(reading, name, resolved, changed, error);
}

static bool list_entry(struct reading *reading, const struct dirent *entry, struct error *error)
{
    const struct recipe_place *place = reading->place;
    const char *name = entry->d_name;
    const bool may_be_file =
        entry->d_type == DT_REG || entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (!may_be_file || name[0] == '.' || strcmp(name, RECIPE_MANIFEST) == 0)
        return true;
    if (++reading->entries > MAX_RECIPE_FILES)
        return fail(error, STATUS_TOO_LARGE,
                    "%.200s: a recipe may have at most %d files of its own", place->label,
                    MAX_RECIPE_FILES);
    const struct entry_path path = path_in(place->path, name);
    char resolved[PATH_MAX];
    struct stat found;
    if (!resolve_within(place->root, path.text, resolved) || stat(resolved, &found) != 0)
        return leave_out_unresolved(reading, entry, path.text, error);
    return check_name(reading, name, error) &&
           add_unless_private(reading, name, resolved, &found, error);
}

static bool list_entries(struct reading *reading, DIR *listing, struct error *error)
{
    while (job_poll(error)) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            return errno == 0 || fail_to_read(reading->place->label, error);
        if (!list_entry(reading, entry, error))
            return false;
    }
    return false;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct member *)left)->file.name,
                  ((const struct member *)right)->file.name);
}

/* All that can be refused is, before any file is read. */
static bool list_members(struct reading *reading, struct error *error)
{
    const struct recipe_place *place = reading->place;
    struct merged *recipe = reading->recipe;
    if (!realpath(place->path, reading->home) ||
        !realpath(path_in(reading->home, RECIPE_MANIFEST).text, reading->manifest) ||
        stat(reading->manifest, &reading->manifest_stat) != 0)
        return fail_to_read(place->label, error);
    reading->arrived = path_changed(place->root, place->path);
    DIR *listing = opendir(place->path);
    if (!listing)
        return fail_to_read(place->label, error);
    const bool ok = stat_snapshot_add_opened(place->watch, place->path, dirfd(listing), error) &&
                    list_entries(reading, listing, error);
    closedir(listing);
    if (ok && recipe->count > 0)
        qsort(recipe->members, recipe->count, sizeof *recipe->members, compare_names);
    return ok;
}

static bool read_open_member(struct reading *reading, struct own_file *file, int fd,
                             struct error *error)
{
    const struct recipe_place *place = reading->place;
    struct stat found;
    if (!stat_snapshot_add_opened(place->watch, path_in(place->path, file->name).text, fd, error))
        return false;
    if (fstat(fd, &found) != 0)
        return fail_to_read(path_in(place->label, file->name).text, error);
    const uint64_t size = (uint64_t)found.st_size;
    const bool is_kept =
        size <= MAX_KEPT_FILE_BYTES && reading->kept_bytes + size <= MAX_KEPT_BYTES;
    if (is_kept)
        reading->kept_bytes += size;
    return count_bytes(reading, size, file->name, error) &&
           own_file_read(file, fd, size, is_kept, error);
}

static bool read_member(struct reading *reading, struct own_file *file, struct error *error)
{
    const int fd = open_resolved(file->resolved);
    if (fd < 0 && errno == ENOENT)
        return fail(error, STATUS_BUSY, "%s went away while its recipe was being read",
                    path_in(reading->place->label, file->name).text);
    if (fd < 0)
        return fail_to_read(path_in(reading->place->label, file->name).text, error);
    const bool ok = read_open_member(reading, file, fd, error);
    close(fd);
    return ok;
}

static bool read_members(struct reading *reading, struct error *error)
{
    struct merged *recipe = reading->recipe;
    struct folder *folder = &recipe->folder;
    reading->bytes = 0; /* they are counted again, since a file may have grown */
    for (size_t k = 0; k < recipe->count; k++) {
        struct member *member = &recipe->members[k];
        const struct text name = text_of(member->file.name);
        if (!job_poll(error) || !read_member(reading, &member->file, error))
            return false;
        member->number = k + folder_list_from(recipe->generated, name);
        folder->file_count++;
        folder->held_bytes += member->file.held_bytes;
        identity_mix(&folder->identity, xxh3_128(name.data, name.length));
        identity_mix(&folder->identity, member->file.identity);
    }
    return true;
}

struct folder *recipe_folder(const struct recipe_place *place, const struct folder *generated,
                             struct error *error)
{
    struct merged *recipe = malloc(sizeof *recipe);
    if (!recipe) {
        fail_memory(error);
        return NULL;
    }
    *recipe = (struct merged){
        .folder = *generated, .generated = generated, .manifest_changed = place->changed};
    recipe->folder.changed = place->changed;
    recipe->folder.kind = &recipe_kind;
    recipe->folder.held_bytes = 0;
    struct reading reading = {.place = place, .recipe = recipe};
    if (!place->path || (list_members(&reading, error) && read_members(&reading, error)))
        return &recipe->folder;
    recipe_destroy(&recipe->folder);
    return NULL;
}

void recipe_folder_adopt(struct folder *recipe, struct folder *generated)
{
    ((struct merged *)recipe)->adopted = generated;
    recipe->held_bytes += generated->held_bytes;
}
