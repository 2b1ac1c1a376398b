#include "proto/folders/recipe/recipe.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernels/base/job.h"
#include "proto/folders/checkpoint.h"
#include "proto/folders/dataset/dataset.h"
#include "proto/folders/recipe/confinement.h"
#include "proto/folders/recipe/files.h"
#include "proto/manifest/resolver.h"
#include "proto/manifest/sections.h"
#include "proto/program/file.h"

static struct folder *resolved_folder(struct resolver *resolver, struct error *error)
{
    struct manifest manifest;
    if (resolver->rules.dataset)
        return dataset_folder(resolver, error);
    if (!resolver_visit_own(resolver, resolver_add, resolver, error) ||
        !resolver_finish(resolver, &manifest, error))
        return NULL;
    resolver_warn(resolver, true);
    return checkpoint_folder(&manifest, text_of("model"), resolver->rules.shard_bytes, error);
}

/* It takes the folder, even if it fails. */
static struct folder *with_include(struct folder *folder, const json_t *include,
                                   struct error *error)
{
    const size_t before = folder->arena.held_bytes;
    folder->include = read_include(include, &folder->arena, error);
    folder->held_bytes += folder->arena.held_bytes - before;
    if (folder->include)
        return folder;
    job_refund(folder->held_bytes);
    folder_destroy(folder);
    return NULL;
}

/* `name` is that of the text's file, for faults of its JSON, or NULL. */
static struct folder *named_folder(struct text text, const char *name,
                                   const struct logger *warnings, struct error *error)
{
    struct resolver resolver;
    struct folder *folder = NULL;
    if (resolver_open(&resolver, text, warnings, error))
        folder = resolved_folder(&resolver, error);
    if (folder && resolver.rules.include)
        folder = with_include(folder, resolver.rules.include, error);
    if (!folder && name && resolver.outline.is_faulty)
        error_add_context(error, "%s", name);
    resolver_close(&resolver);
    return folder;
}

struct folder *manifest_folder(struct text text, const struct logger *warnings, struct error *error)
{
    return named_folder(text, NULL, warnings, error);
}

struct folder *manifest_single_file(struct text text, struct error *error)
{
    struct manifest manifest;
    if (!resolve_manifest(&manifest, text, error))
        return NULL;
    return checkpoint_folder(&manifest, text_of("model"), 0, error);
}

bool recipe_manifest_is_hidden(const char *path)
{
    char home[PATH_MAX], manifest[PATH_MAX + sizeof RECIPE_MANIFEST + 1];
    if (!realpath(path, home))
        return false;
    snprintf(manifest, sizeof manifest, "%s/" RECIPE_MANIFEST, home);
    return leads_to_hidden(home, manifest);
}

bool manifest_source_read(struct manifest_source *source, const char *path, struct error *error)
{
    struct stat found;
    *source = (struct manifest_source){0};
    if (strcmp(path, "-") == 0) {
        snprintf(source->name, sizeof source->name, "standard input");
        source->text =
            file_read_open(stdin, source->name, MAX_MANIFEST_BYTES, &source->length, error);
        return source->text != NULL;
    }
    source->is_recipe = stat(path, &found) == 0 && S_ISDIR(found.st_mode);
    const char *slash = source->is_recipe && *basename(path) ? "/" : "";
    snprintf(source->name, sizeof source->name, "%s%s%s", path, slash,
             source->is_recipe ? RECIPE_MANIFEST : "");
    if (source->is_recipe &&
        (stat(source->name, &found) == 0 ? !S_ISREG(found.st_mode) : errno == ENOENT))
        return fail(error, STATUS_INVALID,
                    "%.400s is a folder but no recipe, since it has no file " RECIPE_MANIFEST,
                    path);
    if (source->is_recipe && recipe_manifest_is_hidden(path))
        return fail(error, STATUS_INVALID, "%.400s " HIDDEN_MANIFEST, source->name);
    source->text = file_read(source->name, MAX_MANIFEST_BYTES, &source->length, error);
    return source->text != NULL;
}

/* The root is the recipe's parent, so that links count as they would if a daemon served the parent.
 * If the recipe's path is a link out of that parent, the root is the parent of the link's target.
 */
static bool find_root(const char *path, char root[PATH_MAX], struct error *error)
{
    char resolved[PATH_MAX], above[PATH_MAX + sizeof "/.."];
    if (!realpath(path, resolved))
        return fail_to_read(path, error);
    struct text parent = text_of(path);
    while (text_take_suffix(&parent, "/")) {
    }
    while (parent.length > 0 && parent.data[parent.length - 1] != '/')
        parent.length--;
    snprintf(above, sizeof above, "%.*s.", (int)parent.length, parent.data);
    if (realpath(above, root) && path_is_within(root, resolved))
        return true;
    snprintf(above, sizeof above, "%s/..", resolved);
    return realpath(above, root) || fail_to_read(path, error);
}

/* It takes the generated folder, even if it fails. */
static struct folder *with_static_files(struct folder *generated, const char *path,
                                        const struct logger *warnings, struct error *error)
{
    char root[PATH_MAX];
    const struct recipe_place place = {
        .path = path, .label = path, .root = root, .warnings = warnings};
    struct folder *recipe =
        find_root(path, root, error) ? recipe_folder(&place, generated, error) : NULL;
    if (recipe)
        recipe_folder_adopt(recipe, generated);
    else
        folder_destroy(generated);
    return recipe;
}

struct folder *folder_load(const char *path, const struct logger *warnings, struct error *error)
{
    struct manifest_source source;
    if (!manifest_source_read(&source, path, error))
        return NULL;
    struct folder *folder =
        named_folder((struct text){source.text, source.length}, source.name, warnings, error);
    free(source.text);
    if (folder && source.is_recipe)
        return with_static_files(folder, path, warnings, error);
    if (!folder || check_no_include(folder, error))
        return folder;
    folder_destroy(folder);
    return NULL;
}

bool recipe_check_checkpoint(const char *path, const struct manifest *manifest, struct error *error)
{
    char root[PATH_MAX], entry_path[PATH_MAX + NAME_MAX + 2], resolved[PATH_MAX];
    if (!find_root(path, root, error))
        return false;
    DIR *listing = opendir(path);
    if (!listing)
        return fail_to_read(path, error);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(listing));) {
        snprintf(entry_path, sizeof entry_path, "%s/%s", path, entry->d_name);
        if (checkpoint_has_file(manifest, entry->d_name) &&
            resolve_within(root, entry_path, resolved))
            ok = fail_name_clash(path, entry->d_name, error);
    }
    closedir(listing);
    return ok;
}
