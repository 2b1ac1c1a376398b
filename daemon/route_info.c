/* /v1/info and /healthz */
#include <string.h>

#include "daemon/exchange.h"
#include "kernels/generators/generator.h"

/* Each of these gives NULL if any part is, so one check at the end finds a failed allocation. */
static json_t *append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *put(json_t *object, const char *name, json_t *value)
{
    if (json_object_set_new(object, name, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *dtype_names(unsigned set)
{
    json_t *names = json_array();
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        if (dtype_in(dtype, set))
            names = append(names, json_string(dtype->name));
    return names;
}

static json_t *param_names(unsigned set)
{
    json_t *names = json_array();
    for (size_t param = 0; param < PARAM_COUNT; param++)
        if (set >> param & 1)
            names = append(names, json_string(params[param].name));
    return names;
}

static json_t *describe_generator(const struct generator *generator)
{
    json_t *all = json_object();
    for (size_t dist = 0; dist < DIST_COUNT; dist++) {
        const struct support *support = &generator->supports[dist];
        if (support->dtypes)
            all = put(all, dists[dist].name,
                      json_pack("{s:o, s:o}", "dtypes", dtype_names(support->dtypes), "parameters",
                                param_names(support->params)));
    }
    return json_pack("{s:b, s:b, s:o}", "seed", generator->has_seed, "stream",
                     generator->has_stream, "distributions", all);
}

static json_t *describe_generators(void)
{
    json_t *all = json_object();
    for (size_t k = 0; generators[k]; k++)
        all = put(all, generators[k]->name, describe_generator(generators[k]));
    return all;
}

static json_t *describe_devices(const struct engine *engine)
{
    json_t *all = json_array();
    for (size_t k = 0; k < engine->device_count; k++)
        all = append(all, json_pack("{s:s, s:o}", "name", engine->devices[k]->name, "model",
                                    text_json(engine->devices[k]->model)));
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
        {"max_json_elements", MAX_JSON_ELEMENTS},
        {"max_body_bytes", MAX_BODY_BYTES},
        {"max_response_bytes", server->options.max_response_bytes},
        {"threads", server->engine.threads},
    };
    json_t *all = json_object();
    for (size_t k = 0; k < COUNT_OF(limits); k++)
        all = put(all, limits[k].name,
                  json_integer(limits[k].value < INT64_MAX ? (json_int_t)limits[k].value : INT64_MAX));
    return all;
}

bool route_info(struct exchange *exchange, struct error *error)
{
    const struct server *server = exchange->server;
    json_t *format_names = json_array();
    for (size_t k = 0; k < FORMAT_COUNT; k++)
        format_names = append(format_names, json_string(formats[k].name));
    json_t *info = put(json_object(), "version", json_string(TENSORWELL_VERSION));
    info = put(info, "devices", describe_devices(&server->engine));
    info = put(info, "limits", describe_limits(server));
    info = put(info, "formats", format_names);
    info = put(info, "dtypes", dtype_names(DTYPES_ALL));
    info = put(info, "generators", describe_generators());
    return reply_json(exchange, info, error);
}

bool route_health(struct exchange *exchange, struct error *error)
{
    const struct device *lost = engine_lost_device(&exchange->server->engine);
    if (lost)
        return fail(error, STATUS_BUSY, "%s has failed, and needs a restart", lost->name);
    return reply_bytes(exchange, "text/plain", strdup("ok\n"), strlen("ok\n"), error);
}
