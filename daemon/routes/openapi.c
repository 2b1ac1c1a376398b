/* /v1/openapi.json: the routes from openapi.json, and the keys from their table. */
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"
#include "proto/wire/json_build.h"
#include "proto/wire/json_parse.h"

static const unsigned char fixed_part[] = {
#include "openapi.inc"
};

static json_t *member(json_t *json, const char *first, const char *second)
{
    return json_object_get(json_object_get(json, first), second);
}

static json_t *query_parameters(void)
{
    json_t *all = json_array();
    for (enum key key = 0; key < KEY_COUNT; key++) {
        const struct key_info *info = key_info(key);
        all = json_with(all, json_pack("{s:s, s:s, s:s, s:b, s:o}", "name", info->name, "in",
                                       "query", "description", info->help, "explode", false,
                                       "schema", key_schema(key)));
    }
    return all;
}

bool route_openapi(struct exchange *exchange, struct error *error)
{
    json_t *document =
        json_parse_object((struct text){(const char *)fixed_part, sizeof fixed_part}, error);
    if (!document)
        return false;
    json_t *info = json_object_get(document, "info");
    json_t *spec = json_object_get(member(document, "components", "schemas"), "Spec");
    json_t *tensor = member(document, "paths", "/v1/tensor");
    if (json_object_set_new(info, "version", json_string(TENSORWELL_VERSION)) == 0 &&
        json_object_set_new(spec, "properties", key_schemas()) == 0 &&
        json_object_set_new(tensor, "parameters", query_parameters()) == 0)
        return reply_json(exchange, document, error);
    json_decref(document);
    return fail_memory(error);
}
