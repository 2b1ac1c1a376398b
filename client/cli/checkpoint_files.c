#include "client/cli/checkpoint_files.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/drain.h"
#include "client/cli/sink.h"
#include "client/cli/staging.h"
#include "proto/program/log.h"

#define EXTENSION ".safetensors"
#define INDEX_EXTENSION ".safetensors.index.json"
#define MIN_SHARD_DIGITS 5

struct full_path {
    char text[PATH_MAX + sizeof(struct file_path)];
};

static struct full_path path_in(const struct checkpoint_place *place, const char *name)
{
    struct full_path path;
    snprintf(path.text, sizeof path.text, "%s%s", place->folder, name);
    return path;
}

/* What to add to -o's name, if it is a folder's. */
static const char *default_name(const char *output)
{
    if (*basename(output) == '\0')
        return "model" EXTENSION;
    if (is_folder(output))
        return "/model" EXTENSION;
    return "";
}

static bool check_shards_place(const struct checkpoint_place *place, struct error *error)
{
    struct destination named;
    struct error ignored; /* shards do not go to that name, so it need not be writable */
    if (destination_find(&named, place->path, &ignored) && named.kind != DESTINATION_FILE)
        return fail(error, STATUS_INVALID,
                    "shards cannot go to %s; say where to write, as in -o model.safetensors",
                    named.name);
    return true;
}

bool checkpoint_place_find(struct checkpoint_place *place, const char *output, bool is_sharded,
                           struct error *error)
{
    *place = (struct checkpoint_place){.is_sharded = is_sharded, .can_hold_shards = true};
    if (!output)
        output = "-";
    if (snprintf(place->path, PATH_MAX, "%s%s", output, default_name(output)) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return fail_write(output, error);
    }
    struct text single = text_of(place->path);
    if (is_sharded && text_take_suffix(&single, INDEX_EXTENSION)) /* -o names the index */
        place->path[single.length + strlen(EXTENSION)] = '\0';
    const char *name = basename(place->path);
    snprintf(place->folder, PATH_MAX, "%.*s", (int)(name - place->path), place->path);
    struct text stem = text_of(name);
    const bool has_extension = text_take_suffix(&stem, EXTENSION);
    if (is_sharded && stem.length == 0)
        stem = text_of("model");
    if (is_sharded || (has_extension && strcmp(name + stem.length, EXTENSION) == 0))
        snprintf(place->stem, PATH_MAX, "%.*s", (int)stem.length, stem.data);
    if (is_sharded)
        return check_shards_place(place, error);
    struct destination destination;
    if (!destination_find(&destination, place->path, error))
        return false;
    place->can_hold_shards = destination.kind == DESTINATION_FILE;
    if (!place->can_hold_shards)
        place->stem[0] = '\0';
    return true;
}

/* One of the new files. The destination borrows the path. */
struct new_file {
    uint64_t size;
    struct full_path path;
    struct destination destination;
};

static bool find_new_file(struct new_file *file, const struct checkpoint_place *place,
                          const struct folder *folder, uint64_t number, struct error *error)
{
    struct file_stat stat;
    if (!folder_stat(folder, number, &stat, error))
        return false;
    *file = (struct new_file){.size = stat.size};
    file->path = path_in(place, place->is_sharded ? stat.path.text : basename(place->path));
    return destination_find(&file->destination, file->path.text, error);
}

/* Takes the number that follows a separator in a shard's name. */
static bool take_number(const char **rest, const char *separator, unsigned long *number)
{
    if (strncmp(*rest, separator, strlen(separator)) != 0)
        return false;
    const char *digits = *rest + strlen(separator);
    const size_t count = strspn(digits, "0123456789");
    *number = strtoul(digits, NULL, 10);
    *rest = digits + count;
    return count >= MIN_SHARD_DIGITS;
}

static bool is_shard_name(const char *name, const char *stem)
{
    if (strncmp(name, stem, strlen(stem)) != 0)
        return false;
    const char *rest = name + strlen(stem);
    unsigned long number = 0, total = 0;
    return take_number(&rest, "-", &number) && take_number(&rest, "-of-", &total) &&
           number <= total && strcmp(rest, EXTENSION) == 0;
}

/* A checkpoint on its way to its place. */
struct writing {
    const struct checkpoint_place *place;
    const struct folder *folder;
    bool replaces_a_shard;
    bool has_links; /* some new file's name is a link */
};

/* Checks every name, so that a late shard is not the first to find a bad one. */
static bool check_names(struct writing *writing, struct error *error)
{
    const uint64_t count = writing->folder->file_count;
    for (uint64_t number = 0; number < count; number++) {
        struct new_file file;
        if (!find_new_file(&file, writing->place, writing->folder, number, error))
            return false;
        if (number + 1 < count && file.destination.exists)
            writing->replaces_a_shard = true;
        if (strcmp(file.destination.path, file.path.text) != 0)
            writing->has_links = true;
    }
    return true;
}

static bool stage_file(const struct writing *writing, uint64_t number, struct engine *engine,
                       struct error *error)
{
    struct new_file file;
    struct sink sink;
    if (!find_new_file(&file, writing->place, writing->folder, number, error) ||
        !sink_open(&sink, &file.destination, &file.size, error))
        return false;
    const bool ok =
        drain(folder_open(writing->folder, number, engine, error), sink_write, &sink, error);
    return sink_close(&sink, ok, error) || (sink.reader_left && !writing->place->is_sharded);
}

/* Were the old index to stay while its shards are replaced, a crash would leave a mixture of old
 * and new that loads. The new index is the last file. */
static bool remove_old_index(const struct writing *writing, struct error *error)
{
    struct new_file index;
    if (!find_new_file(&index, writing->place, writing->folder, writing->folder->file_count - 1,
                       error))
        return false;
    if (index.destination.kind != DESTINATION_FILE || !index.destination.exists)
        return true;
    if (unlink(index.destination.path) != 0)
        return fail_write(index.path.text, error);
    return sync_folder_of(index.destination.path, error);
}

static bool is_new_name(const struct writing *writing, const char *name)
{
    uint64_t number = 0;
    struct error ignored;
    if (writing->place->is_sharded)
        return folder_find(writing->folder, text_of(name), &number, &ignored);
    return strcmp(name, basename(writing->place->path)) == 0;
}

/* Whether a new file's name is a link that leads to this file. */
static bool is_behind_new_link(const struct writing *writing, const struct stat *candidate)
{
    for (uint64_t number = 0; writing->has_links && number < writing->folder->file_count;
         number++) {
        struct new_file file;
        struct error ignored;
        if (find_new_file(&file, writing->place, writing->folder, number, &ignored) &&
            is_same_file(&file.destination.existing, candidate))
            return true;
    }
    return false;
}

/* A link is removed itself, and what it leads to stays. */
static bool remove_if_outdated(const struct writing *writing, const char *name, struct error *error)
{
    const struct full_path path = path_in(writing->place, name);
    struct stat found;
    if (is_new_name(writing, name) || lstat(path.text, &found) != 0)
        return true;
    if (!(S_ISREG(found.st_mode) || S_ISLNK(found.st_mode)) || is_behind_new_link(writing, &found))
        return true;
    if (unlink(path.text) != 0)
        return fail(error, STATUS_INTERNAL,
                    "the checkpoint is written, but the outdated %.400s cannot be removed: %s",
                    path.text, strerror(errno));
    warnx("removed %s, which the new checkpoint outdates", path.text);
    return true;
}

static bool remove_outdated_shards(const struct writing *writing, struct error *error)
{
    const struct folder_name folder = folder_of(writing->place->path);
    struct dirent **entries = NULL;
    const int count = scandir(folder.text, &entries, NULL, alphasort);
    if (count < 0)
        log_message(&warning_log, "cannot look for outdated shards in %s: %s", folder.text,
                    strerror(errno));
    bool ok = true;
    for (int k = 0; k < count; k++) {
        if (ok && is_shard_name(entries[k]->d_name, writing->place->stem))
            ok = remove_if_outdated(writing, entries[k]->d_name, error);
        free(entries[k]);
    }
    free((void *)entries);
    return ok;
}

/* The files that a loader looks for go first, so that none of them outlives its shards. */
static bool remove_outdated(const struct writing *writing, struct error *error)
{
    static const char *const extensions[] = {EXTENSION, INDEX_EXTENSION};
    for (size_t k = 0; k < COUNT_OF(extensions); k++) {
        char name[NAME_MAX + sizeof INDEX_EXTENSION];
        snprintf(name, sizeof name, "%.*s%s", NAME_MAX, writing->place->stem, extensions[k]);
        if (!remove_if_outdated(writing, name, error))
            return false;
    }
    return remove_outdated_shards(writing, error) && sync_folder_of(writing->place->path, error);
}

static bool replace_old_files(const struct writing *writing, struct error *error)
{
    if (writing->replaces_a_shard && !remove_old_index(writing, error))
        return false;
    if (!staging_commit(error))
        return false;
    return writing->place->stem[0] == '\0' || remove_outdated(writing, error);
}

bool checkpoint_write(const struct checkpoint_place *place, const struct folder *folder,
                      struct engine *engine, struct error *error)
{
    struct writing writing = {.place = place, .folder = folder};
    bool ok = check_names(&writing, error);
    for (uint64_t number = 0; ok && number < folder->file_count; number++)
        ok = stage_file(&writing, number, engine, error);
    staging_hold_signals();
    ok = ok && replace_old_files(&writing, error);
    staging_discard();
    staging_release_signals();
    return ok;
}
