/* /v1/checkpoint and /v1/checkpoints/NAME/model.safetensors */
#include "daemon/catalogue/catalogue.h"
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

static bool check_no_query(const struct exchange *exchange, struct error *error)
{
    if (text_trim(exchange->query).length > 0)
        return fail(error, STATUS_INVALID, "this route takes no query; put keys in the manifest");
    return true;
}

static bool reply_checkpoint(struct exchange *exchange, const struct folder *folder,
                             struct error *error)
{
    uint64_t number = 0;
    if (!folder || !folder_find(folder, text_of("model.safetensors"), &number, error))
        return false;
    struct file *file = folder_open(folder, number, &exchange->server->engine, error);
    if (file && exchange->method == METHOD_POST)
        file->seekable = false;
    return reply_file(exchange, file, error);
}

bool route_checkpoint(struct exchange *exchange, struct error *error)
{
    if (!check_no_query(exchange, error))
        return false;
    return reply_checkpoint(exchange, catalogue_open_text(exchange->body, &exchange->cached, error),
                            error);
}

bool route_named_checkpoint(struct exchange *exchange, struct error *error)
{
    struct text name = exchange->path;
    text_take_prefix(&name, "/v1/checkpoints/");
    if (!text_take_suffix(&name, "/model.safetensors"))
        return fail(
            error, STATUS_NOT_FOUND,
            "the route is /v1/checkpoints/NAME/model.safetensors, for the manifest NAME.json");
    const struct folder *folder = catalogue_open(exchange->server->options.manifests, name,
                                                 AS_SINGLE_FILE, &exchange->cached, error);
    return folder && check_no_query(exchange, error) && reply_checkpoint(exchange, folder, error);
}
