/* The Hub's three ways to describe a repo's files: its info, its tree and paths-info. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/http/reply_file.h"
#include "daemon/routes/hub/hub.h"
#include "daemon/routes/routes.h"
#include "kernels/base/job.h"
#include "proto/spec/form.h"
#include "proto/spec/values.h"
#include "proto/wire/json_build.h"
#include "proto/wire/json_parse.h"

#define ENTRY_BYTES 4096 /* at most, for one file in a document and in its text */
#define PAGE_ENTRIES 10000

/* The entries of a reply, while they are being added. */
struct entries {
    const struct repo *repo;
    json_t *list;
};

static bool prepare_entry(const char *path, struct error *error)
{
    if (text_is_utf8(text_of(path)))
        return job_poll(error) && job_charge(ENTRY_BYTES, error);
    fail(error, STATUS_INVALID,
         "the name of the recipe's file " QUOTED " is not UTF-8, so a client could not ask for "
         "it; rename it",
         QUOTE(text_of(path)));
    return set_recipe_code(error);
}

static bool append(const struct entries *entries, json_t *entry, struct error *error)
{
    return json_array_append_new(entries->list, entry) == 0 || fail_memory(error);
}

static bool add_sibling(const struct entries *entries, uint64_t number, struct error *error)
{
    struct folder_entry stat;
    return folder_stat(entries->repo->folder, number, &stat, error) &&
           prepare_entry(stat.path.text, error) &&
           append(
               entries,
               json_pack("{s:s, s:I}", "rfilename", stat.path.text, "size", (json_int_t)stat.size),
               error);
}

static json_t *tree_entry(const char *type, const char *path, uint64_t size,
                          struct hash128 identity)
{
    return json_pack("{s:s, s:s, s:I, s:s}", "type", type, "path", path, "size", (json_int_t)size,
                     "oid", object_id_of(identity).text);
}

static bool add_file(const struct entries *entries, uint64_t number, struct error *error)
{
    struct folder_entry stat;
    if (!folder_stat(entries->repo->folder, number, &stat, error) ||
        !prepare_entry(stat.path.text, error))
        return false;
    struct file *file = repo_open_file(entries->repo, number, error);
    if (!file)
        return false;
    json_t *entry = tree_entry("file", stat.path.text, stat.size, file->identity);
    file_close(file);
    return append(entries, entry, error);
}

/* The directory's path is the first `length` bytes of `path`. Its oid changes with the commit. */
static bool add_directory(const struct entries *entries, struct file_path path, size_t length,
                          struct error *error)
{
    struct hash128 identity = entries->repo->folder->identity;
    path.text[length] = '\0';
    identity_mix_string(&identity, path.text);
    return prepare_entry(path.text, error) &&
           append(entries, tree_entry("directory", path.text, 0, identity), error);
}

/* It takes the list. */
static bool reply_entries_if(bool ok, const struct entries *entries, struct error *error)
{
    if (ok)
        return reply_json(entries->repo->exchange, entries->list, error);
    json_decref(entries->list);
    return false;
}

/* Sets *prefix to "DIRECTORY/", or to "" for the top. False if there is no such directory. */
static bool find_directory(const struct folder *folder, struct text directory,
                           struct file_path *prefix)
{
    *prefix = (struct file_path){""};
    text_take_suffix(&directory, "/");
    if (directory.length == 0)
        return true;
    if (directory.length + sizeof "/" > sizeof prefix->text)
        return false;
    *(char *)mempcpy(prefix->text, directory.data, directory.length) = '/';
    const struct folder_listing files = folder_list(
        folder, (struct text){prefix->text, directory.length + 1}, text_of(""), text_of(""));
    return files.first < files.end;
}

/* The info */

static json_t *list_siblings(const struct repo *repo, struct error *error)
{
    const struct entries entries = {.repo = repo, .list = json_array()};
    for (uint64_t number = 0; number < repo->folder->file_count; number++) {
        if (!add_sibling(&entries, number, error)) {
            json_decref(entries.list);
            return NULL;
        }
    }
    return entries.list;
}

bool reply_repo_info(const struct repo *repo, struct error *error)
{
    /* Given no siblings, a client walks the tree. Given some, an old client would take them for
     * all. */
    const bool is_too_long = repo->is_dataset && repo->folder->file_count > PAGE_ENTRIES;
    json_t *siblings = is_too_long ? json_null() : list_siblings(repo, error);
    if (!siblings)
        return false;
    char id[sizeof(struct file_path)];
    snprintf(id, sizeof id, "%.*s", (int)repo->id.length, repo->id.data);
    return reply_json(repo->exchange,
                      json_pack("{s:o, s:s, s:b, s:i, s:i, s:[], s:o}", "id", text_json(id), "sha",
                                repo->commit.text, "private", false, "downloads", 0, "likes", 0,
                                "tags", "siblings", siblings),
                      error);
}

/* The tree */

struct tree_query {
    const struct repo *repo;
    bool is_recursive;
    int128 first; /* the number of the page's first file */
};

/* A cursor is COMMIT.NUMBER, so that the pages of one listing never mix two versions. */
static bool read_parameter(void *context, struct text name, struct text value, struct error *error)
{
    struct tree_query *query = context;
    struct text commit;
    if (text_equals(name, "recursive"))
        query->is_recursive = value.data && text_names(value, "true", "1");
    if (!text_equals(name, "cursor"))
        return true;
    if (!text_split(&value, ".", &commit) || !value.data)
        return fail_key(error, "cursor", "must come from the Link header of the page before");
    return repo_check_revision(query->repo, commit, error) &&
           parse_integer(value, "cursor", 0, INT64_MAX, &query->first, error);
}

/* Adds the directories below the listing's prefix in which this file is the first. */
static bool add_new_directories(const struct entries *entries, const struct folder_listing *listing,
                                const struct listed_entry *file, struct error *error)
{
    const char *path = file->path.text;
    struct file_path previous = {""};
    if (file->first > 0)
        previous = folder_path(listing->folder, file->first - 1);
    for (size_t at = listing->prefix.length; path[at]; at++)
        if (path[at] == '/' && strncmp(path, previous.text, at + 1) != 0 &&
            !add_directory(entries, file->path, at, error))
            return false;
    return true;
}

static bool add_page(const struct entries *entries, struct folder_listing *listing,
                     struct error *error)
{
    struct listed_entry entry;
    bool ok = true;
    while (ok && json_array_size(entries->list) < PAGE_ENTRIES &&
           folder_list_next(listing, &entry)) {
        if (entry.is_prefix)
            ok = add_directory(entries, entry.path, strlen(entry.path.text) - 1, error);
        else
            ok = add_new_directories(entries, listing, &entry, error) &&
                 add_file(entries, entry.first, error);
    }
    return ok;
}

/* Clients take only an absolute URL. */
static bool link_next_page(const struct tree_query *query, uint64_t first, struct error *error)
{
    struct exchange *exchange = query->repo->exchange;
    const struct text host = exchange_header(exchange, "Host"), path = exchange->sent_path;
    const bool is_https = exchange->server->options.tls_cert ||
                          text_is(exchange_header(exchange, "X-Forwarded-Proto"), "https");
    struct buffer link;
    if (!buffer_open(&link, error))
        return false;
    fputc('<', link.file);
    if (host.data)
        fprintf(link.file, "%s://%.*s", is_https ? "https" : "http", (int)host.length, host.data);
    fprintf(link.file, "%.*s?recursive=%s&cursor=%s.%" PRIu64 ">; rel=\"next\"", (int)path.length,
            path.data, query->is_recursive ? "true" : "false", query->repo->commit.text, first);
    if (!buffer_finish(&link, error))
        return false;
    reply_header(exchange, "Link", link.data);
    free(link.data);
    return true;
}

bool reply_repo_tree(const struct repo *repo, struct text directory, struct error *error)
{
    struct tree_query query = {.repo = repo};
    struct file_path prefix;
    if (!form_visit(repo->exchange->query, read_parameter, &query, error))
        return false;
    if (!find_directory(repo->folder, directory, &prefix)) {
        fail(error, STATUS_NOT_FOUND, "there is no folder " QUOTED, QUOTE(directory));
        return error_set_code(error, NO_ENTRY);
    }
    struct folder_listing listing = folder_list(
        repo->folder, text_of(prefix.text), text_of(query.is_recursive ? "" : "/"), text_of(""));
    if (query.first > listing.first)
        listing.first = min_u64((uint64_t)query.first, listing.end);
    const struct entries entries = {.repo = repo, .list = json_array()};
    return reply_entries_if(add_page(&entries, &listing, error), &entries, error) &&
           (listing.first == listing.end || link_next_page(&query, listing.first, error));
}

/* paths-info */

/* Adds nothing if there is no such file or directory. */
static bool add_path(const struct entries *entries, struct text path, struct error *error)
{
    struct error absent;
    struct file_path prefix;
    uint64_t number = 0;
    if (folder_find(entries->repo->folder, path, &number, &absent))
        return add_file(entries, number, error);
    if (find_directory(entries->repo->folder, path, &prefix) && prefix.text[0])
        return add_directory(entries, prefix, strlen(prefix.text) - 1, error);
    return true;
}

static bool add_form_path(void *context, struct text name, struct text path, struct error *error)
{
    return !text_is(name, "paths") || !path.data || add_path(context, path, error);
}

static bool add_json_path(const struct entries *entries, const json_t *path, struct error *error)
{
    if (!json_is_string(path))
        return fail_key(error, "paths", "must be a list of strings, as in [\"config.json\"]");
    return add_path(entries, text_of(json_string_value(path)), error);
}

static bool add_json_paths(const struct entries *entries, struct text body, struct error *error)
{
    struct json_tree tree;
    bool ok = json_read_object(&tree, body, error);
    const json_t *paths = ok ? json_object_get(tree.root, "paths") : NULL;
    if (ok && !json_is_array(paths))
        ok = add_json_path(entries, paths, error);
    for (size_t k = 0; ok && k < json_array_size(paths); k++)
        ok = add_json_path(entries, json_array_get(paths, k), error);
    json_tree_free(&tree);
    return ok;
}

bool reply_paths_info(const struct repo *repo, struct error *error)
{
    struct entries entries = {.repo = repo, .list = json_array()};
    const struct text body = repo->exchange->body;
    if (exchange_has_type(repo->exchange, "application/json"))
        return reply_entries_if(add_json_paths(&entries, body, error), &entries, error);
    return reply_entries_if(form_visit(body, add_form_path, &entries, error), &entries, error);
}
