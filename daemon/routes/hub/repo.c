/* A folder of --manifests as a repo of the Hub, with its one commit. */
#include <inttypes.h>

#include "daemon/catalogue/catalogue.h"
#include "daemon/routes/hub/hub.h"
#include "daemon/routes/routes.h"

struct object_id object_id_of(struct hash128 identity)
{
    struct object_id id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64 "%016" PRIx64 "00000000", identity.high,
             identity.low);
    return id;
}

/* With any code but NO_REVISION, a client would quietly use its copy from before the edit that
 * broke the recipe. An error that is worth a retry gets no code, since a client gives up at
 * NO_REVISION. */
bool set_recipe_code(struct error *error)
{
    if (error->status == STATUS_INVALID || error->status == STATUS_TOO_LARGE ||
        error->status == STATUS_UNAVAILABLE)
        return error_set_code(error, NO_REVISION);
    return false;
}

bool repo_open(struct repo *repo, const char *absence, struct error *error)
{
    repo->folder = catalogue_open_repo(repo->exchange->server->options.manifests, repo->owner,
                                       repo->name, &repo->exchange->cached, error);
    if (!repo->folder && error->status == STATUS_NOT_FOUND)
        return error_set_code(error, absence);
    if (!repo->folder)
        return set_recipe_code(error);
    if (repo->folder->is_checkpoint == repo->is_dataset) {
        const char *type = repo->folder->is_checkpoint ? "model" : "dataset";
        fail(error, STATUS_NOT_FOUND, QUOTED " is a %s; ask for it with repo_type='%s'",
             QUOTE(repo->id), type, type);
        return error_set_code(error, absence);
    }
    repo->commit = object_id_of(repo->folder->identity);
    return true;
}

bool repo_check_revision(const struct repo *repo, struct text revision, struct error *error)
{
    if (text_equals(revision, "main") || text_equals(revision, repo->commit.text))
        return true;
    fail(error, STATUS_NOT_FOUND,
         "there is no revision " QUOTED "; only main is kept, which is now %s", QUOTE(revision),
         repo->commit.text);
    return error_set_code(error, NO_REVISION);
}

struct file *repo_open_file(const struct repo *repo, uint64_t number, struct error *error)
{
    struct file *file = folder_open(repo->folder, number, &repo->exchange->server->engine, error);
    if (!file)
        set_recipe_code(error);
    return file;
}
