/* /v1/hub/...: what a client of the Hugging Face Hub asks for in order to read a model or a
 * dataset. */
#include "daemon/routes/hub/hub.h"

#include "daemon/catalogue/catalogue.h"
#include "daemon/http/conditions.h"
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

/* What may follow a repo's id in /api. */
#define API_ACTIONS "revision tree paths-info commits refs auth-check"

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
                "this Hub only reads models and datasets, as in /v1/hub/" DEFAULT_OWNER
                "/NAME/resolve/main/FILE");
}

static struct text take_segment(struct text *path)
{
    struct text part = text_of("");
    text_split(path, "/", &part);
    return part;
}

static struct text take_revision(struct text *path)
{
    text_take_prefix(path, "refs/heads/");
    return take_segment(path);
}

/* Unlike text_names, this minds the case of letters, so that a model may be called Tree. */
static bool is_one_of(struct text word, const char *words)
{
    struct text item;
    for (struct text rest = text_of(words); text_split(&rest, " ", &item);)
        if (text_order(word, item) == 0)
            return true;
    return false;
}

/* Takes the repo's id off the path. The id has no owner if its first segment is the path's last, or
 * is followed by one of the `actions`. */
static struct repo take_repo(struct exchange *exchange, struct text *path, const char *actions)
{
    const struct text first = take_segment(path);
    struct text after_second = *path;
    const struct text second = take_segment(&after_second);
    struct repo repo = {.exchange = exchange, .id = first, .name = first};
    if (second.length == 0 || (is_one_of(second, actions) && !text_equals(first, DEFAULT_OWNER)))
        return repo;
    repo.owner = first;
    repo.name = second;
    repo.id.length += 1 + second.length;
    *path = after_second;
    return repo;
}

static bool reply_repo_file(const struct repo *repo, struct text path, struct error *error)
{
    struct exchange *exchange = repo->exchange;
    uint64_t number = 0;
    if (folder_find(repo->folder, path, &number, error)) {
        if (!reply_file(exchange, repo_open_file(repo, number, error), error))
            return false;
    } else {
        error_set_code(error, NO_ENTRY);
        reply_hub_error(exchange, error);
    }
    /* A client files the bytes under the commit, and a file's absence too. */
    reply_header(exchange, "X-Repo-Commit", repo->commit.text);
    return true;
}

/* [datasets/]ID/resolve/REVISION/FILE. An absent repo gets NO_REVISION, since after NO_REPO a
 * client would use its cached copy: of a deleted model, or of the real Hub's. */
static bool route_download(struct exchange *exchange, struct text path, struct error *error)
{
    const bool is_dataset = text_take_prefix(&path, "datasets/");
    struct repo repo = take_repo(exchange, &path, "resolve");
    repo.is_dataset = is_dataset;
    if (!text_equals(take_segment(&path), "resolve") || exchange->method == METHOD_POST)
        return fail_route(error);
    return repo_open(&repo, NO_REVISION, error) &&
           repo_check_revision(&repo, take_revision(&path), error) &&
           reply_repo_file(&repo, path, error);
}

/* HfFileSystem asks for the history when it describes a repo's root. */
static bool reply_commits(const struct repo *repo, struct error *error)
{
    if (!catalogue_await(repo->folder->changed, error))
        return false;
    return reply_json(repo->exchange,
                      json_pack("[{s:s, s:s, s:s, s:s, s:[]}]", "id", repo->commit.text, "title",
                                "The recipe as it is now", "message", "", "date",
                                iso_date(not_after_now(repo->folder->changed)).text, "authors"),
                      error);
}

static bool reply_refs(const struct repo *repo, struct error *error)
{
    return reply_json(repo->exchange,
                      json_pack("{s:[{s:s, s:s, s:s}], s:[], s:[], s:[]}", "branches", "name",
                                "main", "ref", "refs/heads/main", "targetCommit", repo->commit.text,
                                "tags", "converts", "pullRequests"),
                      error);
}

/* The token has been checked by now. */
static bool reply_auth_check(const struct repo *repo, struct text access, struct error *error)
{
    if (access.length > 0)
        return fail(error, STATUS_FORBIDDEN, "this Hub is read-only");
    return reply_json(repo->exchange, json_object(), error);
}

/* `hf auth login` reads the token's name and role. */
static bool reply_whoami(struct exchange *exchange, struct error *error)
{
    return reply_json(exchange,
                      json_pack("{s:s, s:s, s:[], s:{s:s, s:{s:s, s:s}}}", "type", "user", "name",
                                DEFAULT_OWNER, "orgs", "auth", "type", "access_token",
                                "accessToken", "displayName", DEFAULT_OWNER, "role", "read"),
                      error);
}

/* `rest` follows the action: for most, a revision and perhaps a path. */
static bool reply_action(const struct repo *repo, struct text action, struct text rest,
                         struct error *error)
{
    if (text_equals(action, "refs"))
        return reply_refs(repo, error);
    if (text_equals(action, "auth-check"))
        return reply_auth_check(repo, rest, error);
    if (action.length > 0 && !repo_check_revision(repo, take_revision(&rest), error))
        return false;
    if (text_equals(action, "tree"))
        return reply_repo_tree(repo, rest, error);
    if (text_equals(action, "paths-info"))
        return reply_paths_info(repo, error);
    if (text_equals(action, "commits"))
        return reply_commits(repo, error);
    return reply_repo_info(repo, error);
}

/* whoami-v2, or models/ID or datasets/ID and perhaps an action. */
static bool route_api(struct exchange *exchange, struct text path, struct error *error)
{
    const struct text type = take_segment(&path);
    if (text_equals(type, "whoami-v2") && exchange->method != METHOD_POST)
        return reply_whoami(exchange, error);
    struct repo repo = take_repo(exchange, &path, API_ACTIONS);
    repo.is_dataset = text_equals(type, "datasets");
    const struct text action = take_segment(&path);
    if (!is_one_of(type, "models datasets") || repo.id.length == 0 ||
        (action.length > 0 && !is_one_of(action, API_ACTIONS)))
        return fail_route(error);
    if (text_equals(action, "paths-info") != (exchange->method == METHOD_POST))
        return fail(error, STATUS_INVALID, "paths-info takes a POST, and the rest a GET");
    /* snapshot_download starts by asking for the repo at a revision. */
    const bool starts_a_download = text_equals(action, "revision");
    return repo_open(&repo, starts_a_download ? NO_REVISION : NO_REPO, error) &&
           reply_action(&repo, action, path, error);
}

bool route_hub(struct exchange *exchange, struct error *error)
{
    struct text path = exchange->path;
    text_take_prefix(&path, "/v1/hub/");
    if (text_take_prefix(&path, "api/"))
        return route_api(exchange, path, error);
    return route_download(exchange, path, error);
}
