/* /v1/hub/...: what a client of the Hugging Face Hub asks for in order to read a model. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/catalogue/catalogue.h"
#include "daemon/http/conditions.h"
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"
#include "kernels/base/job.h"
#include "proto/spec/form.h"
#include "proto/wire/json_build.h"

#define OWNER "tensorwell"
#define ENTRY_BYTES 4096 /* at most, for one file in a document and in its text */

/* The values of X-Error-Code that clients tell apart. */
#define NO_REPO "RepoNotFound"
#define NO_REVISION "RevisionNotFound"
#define NO_ENTRY "EntryNotFound"

/* 40 hex digits, as git has them. */
struct object_id {
    char text[41];
};

struct model {
    struct exchange *exchange;
    struct text name;
    const struct folder *folder;
    struct object_id commit;
};

static struct object_id object_id_of(struct hash128 identity)
{
    struct object_id id;
    snprintf(id.text, sizeof id.text, "%016" PRIx64 "%016" PRIx64 "00000000", identity.high,
             identity.low);
    return id;
}

/* For a recipe that cannot be served until it is mended. With any code but NO_REVISION, a
 * client would quietly use its copy from before the edit. An error that is worth a retry gets no
 * code, since a client gives up at NO_REVISION. Returns false. */
static bool set_recipe_code(struct error *error)
{
    if (error->status == STATUS_INVALID || error->status == STATUS_TOO_LARGE ||
        error->status == STATUS_UNAVAILABLE)
        return error_set_code(error, NO_REVISION);
    return false;
}

void reply_hub_error(struct exchange *exchange, const struct error *error)
{
    reply_problem(exchange, error);
    if (error->code)
        reply_header(exchange, "X-Error-Code", error->code);
    /* Clients mostly fail at a HEAD, which has no body. */
    struct error shown = *error;
    make_printable(shown.detail);
    reply_header(exchange, "X-Error-Message", shown.detail);
}

static bool fail_route(struct error *error)
{
    return fail(error, STATUS_NOT_FOUND,
                "this Hub only reads models, as in /v1/hub/" OWNER "/NAME/resolve/main/FILE");
}

static struct text take_segment(struct text *path)
{
    struct text part = text_of("");
    text_split(path, "/", &part);
    return part;
}

/* `absence` is the code to give if there is no such model. A download names a revision, and gets
 * NO_REVISION: after NO_REPO it would use its cached copy of a deleted model. */
static bool open_model(struct model *model, struct text owner, const char *absence,
                       struct error *error)
{
    if (!text_equals(owner, OWNER)) {
        fail(error, STATUS_NOT_FOUND, "every model here is called " OWNER "/NAME");
        return error_set_code(error, NO_REPO);
    }
    struct exchange *exchange = model->exchange;
    model->folder = catalogue_open(exchange->server->options.manifests, model->name,
                                   AS_MANIFEST_SAYS, &exchange->cached, error);
    if (!model->folder && error->status == STATUS_NOT_FOUND)
        return error_set_code(error, absence);
    if (!model->folder)
        return set_recipe_code(error);
    if (!model->folder->is_checkpoint) {
        fail(error, STATUS_NOT_FOUND, QUOTED " is a dataset; read it from /v1/s3",
             QUOTE(model->name));
        return error_set_code(error, absence);
    }
    model->commit = object_id_of(model->folder->identity);
    return true;
}

static bool check_revision(const struct model *model, struct text revision, struct error *error)
{
    if (text_equals(revision, "main") || text_equals(revision, model->commit.text))
        return true;
    fail(error, STATUS_NOT_FOUND,
         "there is no revision " QUOTED "; only main is kept, which is now %s", QUOTE(revision),
         model->commit.text);
    return error_set_code(error, NO_REVISION);
}

static struct file *open_file(const struct model *model, uint64_t number, struct error *error)
{
    struct file *file = folder_open(model->folder, number, &model->exchange->server->engine, error);
    if (!file)
        set_recipe_code(error);
    return file;
}

static bool reply_model_file(const struct model *model, struct text path, struct error *error)
{
    struct exchange *exchange = model->exchange;
    uint64_t number = 0;
    if (folder_find(model->folder, path, &number, error)) {
        if (!reply_file(exchange, open_file(model, number, error), error))
            return false;
    } else {
        error_set_code(error, NO_ENTRY);
        reply_hub_error(exchange, error);
    }
    /* A client files the bytes under the commit, and a file's absence too. */
    reply_header(exchange, "X-Repo-Commit", model->commit.text);
    return true;
}

/* The two forms in which the protocol describes a file. */
enum entry_form {
    AS_SIBLING,
    AS_TREE_ENTRY
};

static bool add_entry(json_t *list, const struct model *model, uint64_t number,
                      enum entry_form form, struct error *error)
{
    struct folder_entry stat;
    if (!job_poll(error) || !job_charge(ENTRY_BYTES, error) ||
        !folder_stat(model->folder, number, &stat, error))
        return false;
    if (!text_is_utf8(text_of(stat.path.text))) {
        fail(error, STATUS_INVALID,
             "the name of the recipe's file " QUOTED " is not UTF-8, so a client could not ask for "
             "it; rename it",
             QUOTE(text_of(stat.path.text)));
        return set_recipe_code(error);
    }
    json_t *entry = NULL;
    if (form == AS_SIBLING) {
        entry = json_pack("{s:s, s:I}", "rfilename", stat.path.text, "size", (json_int_t)stat.size);
    } else {
        struct file *file = open_file(model, number, error);
        if (!file)
            return false;
        entry = json_pack("{s:s, s:s, s:I, s:s}", "type", "file", "path", stat.path.text, "size",
                          (json_int_t)stat.size, "oid", object_id_of(file->identity).text);
        file_close(file);
    }
    return json_array_append_new(list, entry) == 0 || fail_memory(error);
}

static json_t *list_files(const struct model *model, enum entry_form form, struct error *error)
{
    json_t *list = json_array();
    for (uint64_t number = 0; number < model->folder->file_count; number++) {
        if (!add_entry(list, model, number, form, error)) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static bool reply_description(const struct model *model, struct error *error)
{
    char id[sizeof OWNER + sizeof(struct file_path)];
    snprintf(id, sizeof id, OWNER "/%.*s", (int)model->name.length, model->name.data);
    json_t *siblings = list_files(model, AS_SIBLING, error);
    if (!siblings)
        return false;
    return reply_json(model->exchange,
                      json_pack("{s:o, s:s, s:b, s:o}", "id", text_json(id), "sha",
                                model->commit.text, "private", false, "siblings", siblings),
                      error);
}

static bool reply_tree(const struct model *model, struct text below, struct error *error)
{
    if (below.length > 0) {
        fail(error, STATUS_NOT_FOUND, "there is no folder " QUOTED "; a model has only files",
             QUOTE(below));
        return error_set_code(error, NO_ENTRY);
    }
    json_t *list = list_files(model, AS_TREE_ENTRY, error);
    return list && reply_json(model->exchange, list, error);
}

struct paths_reply {
    const struct model *model;
    json_t *list;
};

/* Adds the file that a form's `paths` names, if there is such a file. */
static bool add_named(void *context, struct text name, struct text path, struct error *error)
{
    const struct paths_reply *reply = context;
    struct error absent;
    uint64_t number = 0;
    if (!text_is(name, "paths") || !path.data ||
        !folder_find(reply->model->folder, path, &number, &absent))
        return true;
    return add_entry(reply->list, reply->model, number, AS_TREE_ENTRY, error);
}

static bool reply_paths(const struct model *model, struct error *error)
{
    const struct text form = model->exchange->body;
    if (exchange_has_type(model->exchange, "application/json"))
        return fail(error, STATUS_INVALID, "send the paths as a form: paths=A&paths=B");
    char *scratch = malloc(form.length + 1);
    if (!scratch)
        return fail_memory(error);
    struct paths_reply reply = {.model = model, .list = json_array()};
    const bool ok = form_parse(form, scratch, add_named, &reply, error);
    free(scratch);
    if (ok)
        return reply_json(model->exchange, reply.list, error);
    json_decref(reply.list);
    return false;
}

/* HfFileSystem asks for the history when it describes a model's root. */
static bool reply_commits(const struct model *model, struct error *error)
{
    if (!catalogue_await(model->folder->changed, error))
        return false;
    return reply_json(model->exchange,
                      json_pack("[{s:s, s:s, s:s, s:s, s:[]}]", "id", model->commit.text, "title",
                                "The recipe as it is now", "message", "", "date",
                                iso_date(not_after_now(model->folder->changed)).text, "authors"),
                      error);
}

/* After the model's name: nothing, or ACTION/REVISION and perhaps a path. */
static bool reply_api(const struct model *model, struct text rest, struct error *error)
{
    const struct text action = take_segment(&rest);
    if (action.length > 0 && !text_names(action, "revision", "tree paths-info commits"))
        return fail_route(error);
    const bool takes_post = text_is(action, "paths-info");
    if (takes_post != (model->exchange->method == METHOD_POST))
        return fail(error, STATUS_INVALID, "paths-info takes a POST, and the rest a GET");
    if (action.length > 0 && !check_revision(model, take_segment(&rest), error))
        return false;
    if (text_is(action, "tree"))
        return reply_tree(model, rest, error);
    if (text_is(action, "paths-info"))
        return reply_paths(model, error);
    if (text_is(action, "commits"))
        return reply_commits(model, error);
    return reply_description(model, error);
}

/* snapshot_download first asks for the model's description at a revision. */
static bool starts_a_download(struct text rest)
{
    return text_equals(take_segment(&rest), "revision");
}

bool route_hub(struct exchange *exchange, struct error *error)
{
    struct text rest = exchange->path;
    text_take_prefix(&rest, "/v1/hub/");
    const bool is_api = text_take_prefix(&rest, "api/models/");
    const struct text owner = take_segment(&rest);
    struct model model = {.exchange = exchange, .name = take_segment(&rest)};
    if (is_api)
        return open_model(&model, owner, starts_a_download(rest) ? NO_REVISION : NO_REPO, error) &&
               reply_api(&model, rest, error);
    if (!text_equals(take_segment(&rest), "resolve") || exchange->method == METHOD_POST)
        return fail_route(error);
    return open_model(&model, owner, NO_REVISION, error) &&
           check_revision(&model, take_segment(&rest), error) &&
           reply_model_file(&model, rest, error);
}
