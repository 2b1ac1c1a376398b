#include "daemon/catalogue/catalogue.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/catalogue/manifest_cache.h"
#include "daemon/catalogue/manifest_file.h"
#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/files.h"
#include "proto/program/log.h"

#define WAIT_US 10000 /* between two looks at the clock, and at the client */

struct wanted {
    const char *root;
    struct text name;
    enum checkpoint_form form;
};

static bool read_folder(struct cached_reading *reading, const void *context, struct error *error)
{
    const struct wanted *wanted = context;
    struct manifests_root root;
    struct manifest_file file;
    if (!manifests_root_find(&root, wanted->root, error))
        return false;
    if (manifest_file_read(&file, &root, wanted->name, &reading->watch, error))
        reading->manifest =
            manifest_cache_acquire((struct text){file.text, file.length}, wanted->form, error);
    manifest_file_free(&file);
    if (!reading->manifest)
        return false;
    const struct recipe_place place = {
        .path = file.is_recipe ? file.recipe : NULL,
        .changed = file.changed,
        .label = basename(file.recipe),
        .root = root.resolved,
        .watch = &reading->watch,
        .warnings = &warning_log,
    };
    reading->recipe = recipe_folder(&place, cached_folder(reading->manifest), error);
    return reading->recipe != NULL;
}

static const struct folder *open_as(struct exchange *exchange, struct text name,
                                    enum checkpoint_form form, struct error *error)
{
    const struct wanted wanted = {
        .root = exchange->server->options.manifests, .name = name, .form = form};
    struct cached_manifest *cached = NULL;
    if (!wanted.root)
        fail(error, STATUS_NOT_FOUND, "this server was started without --manifests");
    else if (!is_folder_name(name))
        fail_no_folder(name, error);
    else
        cached = manifest_cache_acquire_named(name, form, read_folder, &wanted, error);
    return manifest_cache_hold(exchange, cached);
}

const struct folder *catalogue_open(struct exchange *exchange, struct text name,
                                    struct error *error)
{
    return open_as(exchange, name, AS_MANIFEST_SAYS, error);
}

bool catalogue_await(time_t date, struct error *error)
{
    while (time(NULL) == date - 1) {
        job_pause();
        if (!job_is_wanted(error))
            return false;
        usleep(WAIT_US);
    }
    return true;
}

const struct folder *catalogue_open_dated(struct exchange *exchange, struct text name,
                                          struct error *error)
{
    static _Atomic uint64_t last_awaited; /* so that saving the same bytes again costs no wait */
    const time_t began = time(NULL);
    const struct folder *folder = catalogue_open(exchange, name, error);
    if (!folder || folder->changed <= began)
        return folder;
    struct hash128 version = folder->identity;
    identity_mix(&version, xxh3_128(name.data, name.length));
    if (version.low == last_awaited)
        return folder;
    if (!catalogue_await(folder->changed, error))
        return NULL;
    last_awaited = version.low;
    return catalogue_open(exchange, name, error);
}

const struct folder *catalogue_open_single_file(struct exchange *exchange, struct text name,
                                                struct error *error)
{
    return open_as(exchange, name, AS_SINGLE_FILE, error);
}

struct listing {
    struct manifests_root root;
    struct catalogue *catalogue;
    size_t capacity;
};

/* Adds it if there is such a folder. */
static bool add_name(struct listing *listing, struct text name, struct error *error)
{
    struct catalogue *catalogue = listing->catalogue;
    struct manifest_file file;
    if (!is_folder_name(name))
        return true;
    if (!manifest_file_find(&file, &listing->root, name, NULL, error))
        return error->status != STATUS_BUSY;
    if (catalogue->count == listing->capacity) {
        const size_t capacity = 2 * listing->capacity + 16;
        char **names = (char **)reallocarray((void *)catalogue->names, capacity, sizeof *names);
        if (!names)
            return fail_memory(error);
        catalogue->names = names;
        listing->capacity = capacity;
    }
    catalogue->names[catalogue->count] = strndup(name.data, name.length);
    return catalogue->names[catalogue->count++] || fail_memory(error);
}

/* An entry may be a recipe or, by its ending, a manifest. */
static bool add_entry(struct listing *listing, const struct dirent *entry, struct error *error)
{
    struct text name = text_of(entry->d_name);
    if (entry->d_type != DT_REG && !add_name(listing, name, error))
        return false;
    return !text_take_suffix(&name, ".json") || add_name(listing, name, error);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_and_drop_repeats(struct catalogue *catalogue)
{
    char **names = catalogue->names;
    size_t kept = 0;
    if (catalogue->count > 0)
        qsort((void *)names, catalogue->count, sizeof *names, compare_names);
    for (size_t k = 0; k < catalogue->count; k++) {
        if (kept > 0 && strcmp(names[kept - 1], names[k]) == 0)
            free(names[k]);
        else
            names[kept++] = names[k];
    }
    catalogue->count = kept;
}

bool catalogue_list(const struct server *server, struct catalogue *catalogue, struct error *error)
{
    struct listing listing = {.catalogue = catalogue};
    *catalogue = (struct catalogue){.root = server->options.manifests};
    if (!server->options.manifests)
        return true;
    if (!manifests_root_find(&listing.root, server->options.manifests, error))
        return false;
    DIR *folder = opendir(listing.root.resolved);
    if (!folder)
        return fail_to_read("the --manifests folder", error);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        ok = job_poll(error) && add_entry(&listing, entry, error);
    closedir(folder);
    if (ok)
        sort_and_drop_repeats(catalogue);
    else
        catalogue_free(catalogue);
    return ok;
}

time_t catalogue_changed(const struct catalogue *catalogue, const char *name)
{
    struct manifests_root root;
    struct manifest_file file;
    struct error gone;
    if (!catalogue->root || !manifests_root_find(&root, catalogue->root, &gone) ||
        !manifest_file_find(&file, &root, text_of(name), NULL, &gone))
        return 0;
    return file.changed;
}

void catalogue_free(struct catalogue *catalogue)
{
    for (size_t k = 0; k < catalogue->count; k++)
        free(catalogue->names[k]);
    free((void *)catalogue->names);
    *catalogue = (struct catalogue){0};
}
