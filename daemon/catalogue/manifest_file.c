#include "daemon/catalogue/manifest_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/base/job.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/folders/recipe/static_file.h"
#include "proto/manifest/manifest.h"
#include "proto/program/log.h"

struct manifest_path {
    char text[PATH_MAX + NAME_MAX + 32];
};

bool manifests_root_find(struct manifests_root *root, const char *given, struct error *error)
{
    root->given = given;
    return realpath(given, root->resolved) || fail_to_read("the --manifests folder", error);
}

bool is_folder_name(struct text name)
{
    return name.length > 0 && name.length <= NAME_MAX && name.data[0] != '.' &&
           !memchr(name.data, '/', name.length) && !memchr(name.data, '\0', name.length);
}

bool fail_no_folder(struct text name, struct error *error)
{
    return fail(error, STATUS_NOT_FOUND,
                "there is no manifest %.*s.json, nor a recipe of that name", QUOTE(name));
}

static struct manifest_path path_of(const struct manifest_file *file,
                                    const struct manifests_root *root)
{
    struct manifest_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", root->given, file->label);
    return path;
}

/* A link that leads out of the folder is as good as absent. */
static bool find_as(struct manifest_file *file, const struct manifests_root *root, struct text name,
                    const char *ending, struct stat_snapshot *watch, struct error *error)
{
    snprintf(file->label, sizeof file->label, "%.*s%s", (int)name.length, name.data, ending);
    const struct manifest_path path = path_of(file, root);
    if (!stat_snapshot_add_path(watch, path.text, error))
        return false;
    if (resolve_within(root->resolved, path.text, file->resolved))
        return true;
    if (errno == ENOENT || errno == EXDEV)
        return fail_no_folder(name, error);
    return fail_to_read(file->label, error);
}

static bool find_either(struct manifest_file *file, const struct manifests_root *root,
                        struct text name, struct stat_snapshot *watch, struct error *error)
{
    *file = (struct manifest_file){0};
    if (find_as(file, root, name, ".json", watch, error))
        return true;
    if (error->status != STATUS_NOT_FOUND)
        return false;
    file->is_recipe = true;
    snprintf(file->recipe, sizeof file->recipe, "%s/%.*s", root->given, (int)name.length,
             name.data);
    return find_as(file, root, name, "/" RECIPE_MANIFEST, watch, error);
}

static bool is_hidden(const struct manifest_file *file, const struct manifests_root *root)
{
    if (file->is_recipe)
        return recipe_manifest_is_hidden(file->recipe);
    struct manifest_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", root->resolved, file->label);
    return leads_to_hidden(path.text, path.text);
}

bool manifest_file_find(struct manifest_file *file, const struct manifests_root *root,
                        struct text name, struct stat_snapshot *watch, struct error *error)
{
    if (!find_either(file, root, name, watch, error))
        return false;
    if (is_hidden(file, root)) {
        make_printable(file->label);
        log_message(&warning_log, "%s is left out: it " HIDDEN_MANIFEST, file->label);
        return fail(error, STATUS_NOT_FOUND, "%s " HIDDEN_MANIFEST, file->label);
    }
    file->changed = path_changed(root->resolved, path_of(file, root).text);
    return true;
}

static bool read_text(struct manifest_file *file, int fd, struct error *error)
{
    struct stat found;
    if (fstat(fd, &found) != 0)
        return fail_to_read(file->label, error);
    const uint64_t size = (uint64_t)found.st_size;
    if (size > MAX_MANIFEST_BYTES)
        return fail(error, STATUS_TOO_LARGE, "%s has more than %zu bytes", file->label,
                    MAX_MANIFEST_BYTES);
    if (!job_charge(size, error))
        return false;
    file->charged = file->length = size;
    file->text = malloc(size + 1);
    if (!file->text)
        return fail_memory(error);
    return read_at(fd, file->label, 0, file->text, &file->length, error);
}

bool manifest_file_read(struct manifest_file *file, const struct manifests_root *root,
                        struct text name, struct stat_snapshot *watch, struct error *error)
{
    if (!manifest_file_find(file, root, name, watch, error))
        return false;
    const int fd = open_resolved(file->resolved);
    if (fd < 0)
        return fail_to_read(file->label, error);
    const bool ok = stat_snapshot_add_opened(watch, path_of(file, root).text, fd, error) &&
                    read_text(file, fd, error);
    close(fd);
    return ok;
}

void manifest_file_free(struct manifest_file *file)
{
    free(file->text);
    job_refund(file->charged);
}
