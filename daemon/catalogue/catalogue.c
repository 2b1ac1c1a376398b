#include "daemon/catalogue/catalogue.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/io.h"
#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/files.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

#define WAIT_US 10000 /* between two checks of the clock and the client */

/* The --manifests folder, as given and as realpath has it now. */
struct root {
    const char *given;
    char resolved[PATH_MAX];
};

#define LABEL_BYTES (2 * NAME_MAX + 32)

/* NAME may also be OWNER/NAME. */
struct manifest_file {
    char label[LABEL_BYTES];           /* NAME.json or NAME/manifest.json */
    char path[PATH_MAX + LABEL_BYTES]; /* the label, under the root as given */
    char resolved[PATH_MAX];
    char recipe[PATH_MAX]; /* the path of NAME/, or empty for NAME.json */
    time_t changed;        /* from path_changed */
};

static bool find_root(struct root *root, const char *given, struct error *error)
{
    root->given = given;
    return realpath(given, root->resolved) || fail_to_read("the --manifests folder", error);
}

static bool is_folder_name(struct text name)
{
    return name.length > 0 && name.length <= NAME_MAX && name.data[0] != '.' &&
           !memchr(name.data, '/', name.length) && !memchr(name.data, '\0', name.length);
}

static bool fail_no_folder(struct text name, struct error *error)
{
    struct text stem = name;
    if (text_take_suffix(&stem, ".json"))
        return fail(error, STATUS_NOT_FOUND,
                    "there is no " QUOTED "; name a manifest without its .json", QUOTE(name));
    return fail(error, STATUS_NOT_FOUND,
                "there is no manifest %.*s.json, nor a recipe of that name", QUOTE(name));
}

/* A link that leads out of the root counts as absent. */
static bool find_as(struct manifest_file *file, const struct root *root, struct text name,
                    const char *ending, struct stat_snapshot *snapshot, struct error *error)
{
    snprintf(file->label, sizeof file->label, "%.*s%s", (int)name.length, name.data, ending);
    snprintf(file->path, sizeof file->path, "%s/%s", root->given, file->label);
    if (!stat_snapshot_add_path(snapshot, file->path, error))
        return false;
    if (resolve_within(root->resolved, file->path, file->resolved))
        return true;
    if (errno == ENOENT || errno == EXDEV)
        return fail_no_folder(name, error);
    return fail_to_read(file->label, error);
}

static bool is_hidden(const struct manifest_file *file, const struct root *root)
{
    if (file->recipe[0])
        return recipe_manifest_is_hidden(file->recipe);
    char path[sizeof file->path];
    snprintf(path, sizeof path, "%s/%s", root->resolved, file->label);
    return leads_to_hidden(path, path);
}

/* Finds NAME.json, or else NAME/manifest.json. The caller has checked the name's parts with
 * is_folder_name. `snapshot` may be NULL. */
static bool find_manifest(struct manifest_file *file, const struct root *root, struct text name,
                          struct stat_snapshot *snapshot, struct error *error)
{
    file->recipe[0] = '\0';
    if (!find_as(file, root, name, ".json", snapshot, error)) {
        if (error->status != STATUS_NOT_FOUND ||
            !find_as(file, root, name, "/" RECIPE_MANIFEST, snapshot, error))
            return false;
        snprintf(file->recipe, sizeof file->recipe, "%s/%.*s", root->given, (int)name.length,
                 name.data);
    }
    if (is_hidden(file, root)) {
        make_printable(file->label);
        log_message(&warning_log, "%s is left out: it " HIDDEN_MANIFEST, file->label);
        return fail(error, STATUS_NOT_FOUND, "%s " HIDDEN_MANIFEST, file->label);
    }
    file->changed = path_changed(root->resolved, file->path);
    return true;
}

static bool measure(int fd, const char *label, size_t *size, struct error *error)
{
    struct stat found;
    if (fstat(fd, &found) != 0)
        return fail_to_read(label, error);
    *size = (size_t)found.st_size;
    return *size <= MAX_MANIFEST_BYTES ||
           fail(error, STATUS_TOO_LARGE, "%s has more than %zu bytes", label, MAX_MANIFEST_BYTES);
}

/* No manifest's text has the key of a name, and each has one key for each form. */
static struct hash128 key_of(struct text text, bool is_name, enum checkpoint_form form)
{
    struct hash128 key = {.high = is_name, .low = form};
    identity_mix(&key, xxh3_128(text.data, text.length));
    return key;
}

struct manifest_text {
    struct text text;
    enum checkpoint_form form;
};

static struct folder *load_text(const void *context, struct stat_snapshot *snapshot,
                                struct cache_entry **borrowed, struct error *error)
{
    const struct manifest_text *manifest = context;
    (void)snapshot;
    (void)borrowed;
    if (manifest->form == AS_SINGLE_FILE)
        return manifest_single_file(manifest->text, error);
    return manifest_folder(manifest->text, NULL, error);
}

static const struct folder *open_text(struct text text, enum checkpoint_form form,
                                      struct cache_entry **held, struct error *error)
{
    const struct manifest_text manifest = {.text = text, .form = form};
    const struct loader loader = {
        .key = key_of(text, false, form), .load = load_text, .context = &manifest};
    return manifest_cache_acquire(&loader, held, error);
}

/* The generated files are cached under the manifest's text. So an edit of another file of a recipe
 * neither resolves the manifest again, nor gives each download a copy of its own. */
static const struct folder *open_generated(int fd, const char *label, enum checkpoint_form form,
                                           struct cache_entry **held, struct error *error)
{
    size_t size = 0;
    if (!measure(fd, label, &size, error) || !job_charge(size, error))
        return NULL;
    char *text = malloc(size + 1);
    const ssize_t length = text ? read_fully(fd, text, size, 0) : 0;
    const struct folder *folder = NULL;
    if (!text)
        fail_memory(error);
    else if (length < 0)
        fail_to_read(label, error);
    else
        folder = open_text((struct text){text, (size_t)length}, form, held, error);
    free(text);
    job_refund(size);
    return folder;
}

struct named_folder {
    const char *root;
    struct text owner; /* empty if there is none */
    const char *name;  /* with the owner */
    enum checkpoint_form form;
};

/* A folder with any entry called manifest.json counts as a recipe here, even a broken one. */
static bool check_owner(const struct named_folder *named, struct stat_snapshot *snapshot,
                        struct error *error)
{
    char path[PATH_MAX + LABEL_BYTES];
    struct stat found;
    if (named->owner.length == 0)
        return true;
    snprintf(path, sizeof path, "%s/%.*s/" RECIPE_MANIFEST, named->root, (int)named->owner.length,
             named->owner.data);
    return stat_snapshot_add_path(snapshot, path, error) &&
           (lstat(path, &found) != 0 ||
            fail(error, STATUS_NOT_FOUND,
                 QUOTED " has a " RECIPE_MANIFEST ", so it is a recipe and cannot be an owner",
                 QUOTE(named->owner)));
}

static struct folder *load_named(const void *context, struct stat_snapshot *snapshot,
                                 struct cache_entry **borrowed, struct error *error)
{
    const struct named_folder *named = context;
    struct root root;
    struct manifest_file file;
    if (!find_root(&root, named->root, error) || !check_owner(named, snapshot, error) ||
        !find_manifest(&file, &root, text_of(named->name), snapshot, error))
        return NULL;
    const int fd = open_resolved(file.resolved);
    if (fd < 0) {
        fail_to_read(file.label, error);
        return NULL;
    }
    const struct folder *generated = NULL;
    if (stat_snapshot_add_opened(snapshot, file.path, fd, error))
        generated = open_generated(fd, file.label, named->form, borrowed, error);
    close(fd);
    const struct recipe_place place = {
        .path = file.recipe[0] ? file.recipe : NULL,
        .changed = file.changed,
        .label = named->name,
        .root = root.resolved,
        .snapshot = snapshot,
        .warnings = &warning_log,
    };
    return generated ? recipe_folder(&place, generated, error) : NULL;
}

/* `owner` may be NULL. */
static const struct folder *open_named(const char *root, const struct text *owner, struct text name,
                                       enum checkpoint_form form, struct cache_entry **held,
                                       struct error *error)
{
    char full[LABEL_BYTES];
    const struct named_folder named = {
        .root = root, .owner = owner ? *owner : text_of(""), .name = full, .form = form};
    snprintf(full, sizeof full, "%.*s%s%.*s", (int)named.owner.length, named.owner.data,
             owner ? "/" : "", (int)name.length, name.data);
    const struct loader loader = {
        .key = key_of(text_of(full), true, form), .load = load_named, .context = &named};
    *held = NULL;
    if (!root)
        fail(error, STATUS_NOT_FOUND, "this server was started without --manifests");
    else if (!is_folder_name(name) || (owner && !is_folder_name(*owner)))
        fail_no_folder(text_of(full), error);
    else
        return manifest_cache_acquire(&loader, held, error);
    return NULL;
}

const struct folder *catalogue_open(const char *root, struct text name, enum checkpoint_form form,
                                    struct cache_entry **held, struct error *error)
{
    return open_named(root, NULL, name, form, held, error);
}

static bool has_default_owner(const char *root)
{
    char path[PATH_MAX];
    struct stat found;
    return root && snprintf(path, sizeof path, "%s/" DEFAULT_OWNER "/", root) < PATH_MAX &&
           stat(path, &found) == 0;
}

const struct folder *catalogue_open_repo(const char *root, struct text owner, struct text name,
                                         struct cache_entry **held, struct error *error)
{
    if (!owner.data || text_equals(owner, DEFAULT_OWNER)) {
        const struct folder *folder = catalogue_open(root, name, AS_MANIFEST_SAYS, held, error);
        if (folder || error->status != STATUS_NOT_FOUND || !owner.data || !has_default_owner(root))
            return folder;
    }
    return open_named(root, &owner, name, AS_MANIFEST_SAYS, held, error);
}

const struct folder *catalogue_open_checkpoint(const char *root, struct text id,
                                               struct cache_entry **held, struct error *error)
{
    struct text owner = {0}, name = id;
    if (text_has(id, "/"))
        text_split(&name, "/", &owner);
    const struct folder *folder = catalogue_open_repo(root, owner, name, held, error);
    if (!folder)
        return NULL;
    if (folder->is_checkpoint)
        return recipe_folder_generated(folder);
    manifest_cache_release(*held);
    *held = NULL;
    fail(error, STATUS_INVALID,
         QUOTED " is a dataset, not a checkpoint; read it over S3 or the Hub, or mount it",
         QUOTE(id));
    return NULL;
}

const struct folder *catalogue_open_text(struct text manifest, struct cache_entry **held,
                                         struct error *error)
{
    *held = NULL;
    return job_poll(error) ? open_text(manifest, AS_SINGLE_FILE, held, error) : NULL;
}

/* A fresh date is a ctime rounded up, so at most a second ahead of the precise clock. Replies are
 * dated by time(), which lags that clock by up to a tick. */
static bool is_imminent(time_t date)
{
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    return time(NULL) < date && date <= precise.tv_sec + 1;
}

bool catalogue_await(time_t date, struct error *error)
{
    while (is_imminent(date)) {
        job_pause();
        if (!job_is_wanted(error))
            return false;
        usleep(WAIT_US);
    }
    return true;
}

const struct folder *catalogue_open_dated(const char *root, struct text name,
                                          struct cache_entry **held, struct error *error)
{
    static _Atomic uint64_t last_served; /* so that saving the same bytes again costs no wait */
    const time_t began = time(NULL);
    const struct folder *folder = catalogue_open(root, name, AS_MANIFEST_SAYS, held, error);
    if (!folder)
        return NULL;
    struct hash128 version = folder->identity;
    identity_mix(&version, xxh3_128(name.data, name.length));
    if (folder->changed <= began || version.low == last_served) {
        last_served = version.low;
        return folder;
    }
    const time_t changed = folder->changed;
    manifest_cache_release(*held);
    *held = NULL;
    if (!catalogue_await(changed, error))
        return NULL;
    last_served = version.low;
    return catalogue_open(root, name, AS_MANIFEST_SAYS, held, error);
}

struct listing {
    struct root root;
    struct catalogue *catalogue;
    size_t capacity;
};

/* Adds the name if a folder has it. */
static bool add_name(struct listing *listing, struct text name, struct error *error)
{
    struct catalogue *catalogue = listing->catalogue;
    struct manifest_file file;
    if (!is_folder_name(name))
        return true;
    if (!find_manifest(&file, &listing->root, name, NULL, error))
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

/* A directory entry may be a recipe, or a manifest if it ends in .json. */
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

bool catalogue_list(const char *root, struct catalogue *catalogue, struct error *error)
{
    struct listing listing = {.catalogue = catalogue};
    *catalogue = (struct catalogue){.root = root};
    if (!root)
        return true;
    if (!find_root(&listing.root, root, error))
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
    struct root root;
    struct manifest_file file = {0};
    struct error gone;
    if (!catalogue->root || !find_root(&root, catalogue->root, &gone) ||
        !find_manifest(&file, &root, text_of(name), NULL, &gone))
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
