/* /v1/info */
#include "daemon/http/framing.h"
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"
#include "kernels/core/generator.h"
#include "proto/folders/dataset/dataset.h"
#include "proto/folders/recipe/files.h"
#include "proto/folders/zarr/zarr.h"
#include "proto/formats/format.h"
#include "proto/formats/tensor_file.h"
#include "proto/manifest/manifest.h"
#include "proto/manifest/rules.h"
#include "proto/wire/json_build.h"

static json_t *dtype_names(dtype_set set)
{
    json_t *names = json_array();
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype_in(dtype, set))
            names = json_with(names, json_string(dtype->name));
    return names;
}

static json_t *param_names(param_set set)
{
    json_t *names = json_array();
    for (size_t param = 0; param < PARAM_COUNT; param++)
        if (set >> param & 1)
            names = json_with(names, json_string(params[param].key.name));
    if (set & PARAM_BIT(SM_COUNT))
        names = json_with(names, json_string(key_info(KEY_GPU)->name));
    return names;
}

static json_t *describe_generator(const struct generator *generator)
{
    json_t *all = json_object();
    for (size_t dist = 0; dist < DIST_COUNT; dist++) {
        const struct dist_info *support = &generator->supports[dist];
        if (support->dtypes)
            all = json_put(all, dists[dist].name,
                           json_pack("{s:o, s:o}", "dtypes", dtype_names(support->dtypes),
                                     "parameters", param_names(support->params)));
    }
    const param_set overlays = generator->has_layers ? params_with_role(ROLE_OVERLAY) : 0;
    const param_set quant = generator->has_layers ? params_with_role(ROLE_QUANT) : 0;
    return json_pack("{s:b, s:b, s:b, s:o, s:o, s:o}", "seed", generator->has_seed, "stream",
                     generator->has_stream, "sequence", generator->sequence != NULL,
                     "distributions", all, "overlays", param_names(overlays), "quantisation",
                     param_names(quant));
}

static json_t *describe_generators(void)
{
    json_t *all = json_object();
    for (size_t k = 0; generators[k]; k++)
        all = json_put(all, generators[k]->name, describe_generator(generators[k]));
    return all;
}

static json_t *count(uint64_t value)
{
    return json_integer(value < INT64_MAX ? (json_int_t)value : INT64_MAX);
}

static json_t *describe_device(struct server *server, const struct device *device)
{
    json_t *about =
        json_pack("{s:s, s:o, s:o, s:o}", "name", device->name, "model", text_json(device->model),
                  "shared_bytes", count(*server_shared_bytes(server, device)), "max_shared_bytes",
                  count(server_budget(server, device)));
    if (device->kind != DEVICE_CUDA)
        return about;
    return json_put(about, "uuid", json_string(uuid_text(device->uuid).text));
}

static json_t *describe_devices(struct server *server)
{
    json_t *all = json_array();
    for (size_t k = 0; k < server->engine.device_count; k++)
        all = json_with(all, describe_device(server, server->engine.devices[k]));
    return all;
}

static json_t *describe_limits(const struct server *server)
{
    const struct {
        const char *name;
        uint64_t value;
    } limits[] = {
        {"max_rank", MAX_RANK},
        {"max_name_bytes", MAX_NAME_BYTES},
        {"max_list_numbers", MAX_LIST},
        {"max_json_elements", MAX_JSON_ELEMENTS},
        {"max_head_bytes", MAX_HEAD_BYTES},
        {"max_body_bytes", MAX_BODY_BYTES},
        {"max_manifest_bytes", MAX_MANIFEST_BYTES},
        {"max_upload_bytes", MAX_UPLOAD_BYTES},
        {"max_working_bytes", MAX_WORKING_BYTES},
        {"max_manifest_tensors", MAX_MANIFEST_TENSORS},
        {"max_dataset_fields", MAX_DATASET_FIELDS},
        {"max_rules_times_tensors", MAX_RULE_MATCHES},
        {"max_recipe_files", MAX_RECIPE_FILES},
        {"max_recipe_bytes", MAX_RECIPE_BYTES},
        {"max_chunk_bytes", MAX_CHUNK_BYTES},
        {"max_response_bytes", server->options.max_response_bytes},
        {"max_connections", server->options.max_connections},
        {"max_buffers", MAX_BUFFERS},
        {"request_timeout_seconds", server->options.request_timeout_s},
        {"stall_timeout_seconds", server->options.stall_timeout_s},
        {"drain_timeout_seconds", server->options.drain_timeout_s},
        {"threads", server->engine.threads},
    };
    json_t *all = json_object();
    for (size_t k = 0; k < COUNT_OF(limits); k++)
        all = json_put(all, limits[k].name, count(limits[k].value));
    for (size_t k = 0; generators[k]; k++) {
        const struct sequence *sequence = generators[k]->sequence;
        if (sequence && sequence->limit_name)
            all = json_put(all, sequence->limit_name, count(sequence->max_states));
    }
    return all;
}

static json_t *route_paths(void)
{
    json_t *paths = json_array();
    for (const struct route *route = routes; route->path; route++)
        paths = json_with(paths, json_string(route->path));
    return paths;
}

static json_t *dataset_format_names(void)
{
    json_t *names = json_array();
    for (const struct file_format *const *row = file_formats; *row; row++)
        if ((*row)->extension)
            names = json_with(names, json_string((*row)->info->name));
    return names;
}

static json_t *origin_names(const struct origins *origins)
{
    json_t *names = json_array();
    for (size_t k = 0; k < origins->count; k++)
        names = json_with(names, json_string(origins->list[k].text));
    return names;
}

bool route_info(struct exchange *exchange, struct error *error)
{
    struct server *server = exchange->server;
    json_t *format_names = json_array();
    for (size_t k = 0; k < FORMAT_COUNT; k++)
        format_names = json_with(format_names, json_string(formats[k].name));
    json_t *info = json_put(json_object(), "version", json_string(TENSORWELL_VERSION));
    info = json_put(info, "devices", describe_devices(server));
    info = json_put(info, "share_socket",
                    server->share_path ? text_json(server->share_path) : json_null());
    info = json_put(info, "limits", describe_limits(server));
    info = json_put(info, "formats", format_names);
    info = json_put(info, "dtypes", dtype_names(EVERY_DTYPE));
    info = json_put(info, "generators", describe_generators());
    info = json_put(info, "keys", key_schemas());
    info = json_put(info, "routes", route_paths());
    info = json_put(info, "serves_folders", json_boolean(server->options.manifests != NULL));
    info = json_put(info, "dataset_formats", dataset_format_names());
    info = json_put(info, "allowed_origins", origin_names(&server->options.origins));
    return reply_json(exchange, info, error);
}
