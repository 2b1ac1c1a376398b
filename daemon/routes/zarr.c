/* /v1/zarr/SPEC/PATH */
#include "proto/folders/zarr/zarr.h"
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

/* xarray looks for a listing unless it is told to use the consolidated metadata. */
static bool reply_listing(struct exchange *exchange, const char *entry, struct error *error)
{
    char *page = NULL;
    const int length = asprintf(&page, "<!DOCTYPE html>\n<a href=\"%s\">%s</a>\n", entry, entry);
    if (length < 0)
        return fail_memory(error);
    return reply_text(exchange, "text/html", page, (size_t)length, error);
}

bool route_zarr(struct exchange *exchange, struct error *error)
{
    struct server *server = exchange->server;
    struct text path = exchange->path, spec;
    text_take_prefix(&path, "/v1/zarr/");
    text_split(&path, "/", &spec);
    const char *listed = zarr_listed_entry(path);
    /* Whatever the spec: clients also try Zarr 2's names, and any other status stops them. */
    if (!listed && !zarr_may_have(path))
        return fail(error, STATUS_NOT_FOUND, "the group has zarr.json, and the array `tensor`");

    struct folder *folder =
        zarr_folder(spec, &server->engine, server->options.max_response_bytes, error);
    if (!folder)
        return false;
    exchange->own_folder = folder;
    if (listed)
        return reply_listing(exchange, listed, error);
    uint64_t number = 0;
    if (!folder_find(folder, path, &number, error))
        return fail(error, STATUS_NOT_FOUND, "the array has no such chunk");
    return reply_file(exchange, folder_open(folder, number, &server->engine, error), error);
}
