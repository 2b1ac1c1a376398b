/* /v1/tensor */
#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"
#include "proto/formats/tensor_file.h"
#include "proto/spec/form.h"
#include "proto/spec/warnings.h"
#include "proto/wire/json.h"
#include "proto/wire/protobuf.h"

static bool decode_body(const struct exchange *exchange, struct request *request,
                        struct error *error)
{
    if (exchange->method != METHOD_POST && exchange->body.length > 0)
        return fail(error, STATUS_INVALID, "only a POST may have a body");
    if (exchange->is_protobuf)
        return decode_protobuf(request, exchange->body, error);
    if (exchange->body.length == 0)
        return true;
    if (looks_like_json(exchange->body, false) || exchange_has_type(exchange, "application/json"))
        return decode_json(request, exchange->body, error);
    if (exchange_has_type(exchange, "multipart/form-data"))
        return fail(error, STATUS_INVALID,
                    "a multipart body is not taken; send JSON, key=value&..., or protobuf");
    return decode_form(request, exchange->body, error);
}

static bool decode(const struct exchange *exchange, struct request *request, struct error *error)
{
    if (!decode_body(exchange, request, error) || !decode_form(request, exchange->query, error))
        return false;
    if (exchange->is_protobuf)
        protobuf_default_shape(request);
    if (request->random_seed && exchange->method != METHOD_POST)
        return fail_key(error, "seed",
                        "random needs a POST, since a URL must always give the same tensor");
    for (enum format format = 0; format < FORMAT_COUNT; format++)
        if (!request_has(request, KEY_FORMAT) && !formats[format].seekable &&
            text_is(exchange_header(exchange, "Accept"), formats[format].media_type))
            request->format = format;
    return true;
}

bool route_tensor(struct exchange *exchange, struct error *error)
{
    struct request request = {0};
    struct plan plan;
    if (!decode(exchange, &request, error) || !request_plan(&request, &plan, error))
        return false;
    struct file *file = tensor_file(&request, &plan, &exchange->server->engine, error);
    if (!reply_file(exchange, file, error))
        return false;
    reply_header(exchange, "Content-Location", file->url);
    reply_header(exchange, "Tensor-Shape", shape_text(plan.shape, plan.rank, ",").text);
    reply_header(exchange, "Tensor-Dtype", plan.dtype->name);
    if (request.random_seed)
        reply_header(exchange, "Tensor-Seed", integer_digits(plan.spec.seed).text);
    char warning[MAX_SPEC_WARNING_BYTES];
    if (spec_warning(&request, &plan, warning))
        reply_header(exchange, "Tensor-Warning", warning);
    return true;
}
